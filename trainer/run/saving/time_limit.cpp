#include "trainer/run/saving/time_limit.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <sstream>
#include <vector>

#include "posix/environment.h"
#include "posix/process.h"
#include "runtime/launcher.h"
#include "trainer/config/words.h"

namespace strain {
namespace {

constexpr double kAnswerSeconds = 10;

template <class Clock = std::chrono::steady_clock>
double now() {
  return std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
}

// Returns the environment without the variables by which a user filters squeue's output.
std::vector<std::string> plain_environment() {
  std::vector<std::string> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("SQUEUE_")) kept.emplace_back(*entry);
  }
  return kept;
}

// Returns nothing if the program cannot be run. A program that takes too long is killed.
std::string output_of(const std::vector<std::string>& command, const std::stop_token& stop) {
  Pipe pipe;
  if (!pipe.reader.is_open()) return {};
  const Spawned child = spawn(command, {.output = pipe.writer.get(), .environment = plain_environment()});
  if (child.error != 0) return {};
  pipe.writer = Descriptor();  // or the reader would never see the end
  std::string output;
  for (const double deadline = now() + kAnswerSeconds; now() < deadline && !stop.stop_requested();) {
    if (pollfd readable{pipe.reader.get(), POLLIN}; poll(&readable, 1, /*timeout=*/100) <= 0) continue;
    std::array<char, 4096> bytes{};
    const ssize_t count = read(pipe.reader.get(), bytes.data(), bytes.size());
    if (count <= 0) break;
    output.append(bytes.data(), count);
  }
  if (kill(child.pid, SIGKILL) == 0) waitpid(child.pid, nullptr, 0);
  return output;
}

// Parses [[DAYS-]HOURS:]MINUTES:SECONDS, or one of the words that squeue prints instead.
std::optional<double> to_seconds(std::string text) {
  if (text == "UNLIMITED" || text == "NOT_SET") return INFINITY;
  if (text == "INVALID") return 0;  // the limit has passed
  std::ranges::replace(text, '-', ':');
  std::vector<std::string> fields = config::split(text, ':');
  double seconds = 0;
  for (const double unit : {1, 60, 3600, 86400}) {
    if (fields.empty()) break;
    const auto count = config::to_number(fields.back());
    if (!count) return std::nullopt;
    seconds += unit * *count;
    fields.pop_back();
  }
  return seconds;
}

}  // namespace

TimeLimit::TimeLimit() : end_(INFINITY) {
  const std::optional<std::string> job = slurm_job_id();
  if (!job) return;
  if (!ask(*job, {})) {
    const auto end = config::to_number(environment_variable("SLURM_JOB_END_TIME"));
    if (end) end_ = now() + *end - now<std::chrono::system_clock>();
    unknown_ = !end;
  }
  asker_ = std::jthread([this, id = *job, started = now()](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    const auto pause = [&] {
      return std::chrono::duration<double>(seconds_to_next_poll(now() - started, seconds_left()));
    };
    while (
        !std::condition_variable_any().wait_for(lock, stop, pause(), [&] { return stop.stop_requested(); }))
      ask(id, stop);
  });
}

double TimeLimit::seconds_left() const { return end_ - now(); }

// This asks for the time left, which does not depend on a time zone. For a job array squeue lists every task,
// each with its own id.
bool TimeLimit::ask(const std::string& job, const std::stop_token& stop) {
  const double asked = now();
  std::istringstream words(
      output_of({"squeue", "--noheader", "--all", "--format=%A %L", "--jobs=" + job}, stop));
  for (std::string id, left; words >> id >> left && !words.eof();) {
    const auto seconds = to_seconds(left);
    if (id != job || !seconds) continue;
    end_ = asked + *seconds;
    return true;
  }
  return false;
}

}  // namespace strain
