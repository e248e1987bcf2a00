#include "tests/support/process.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <stdexcept>
#include <thread>

#include "posix/process.h"
#include "tests/support/files.h"

namespace strain::test {
namespace {

using Clock = std::chrono::steady_clock;

std::vector<std::string> environment_for(const RunOptions& options) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!options.environment.contains({*entry, std::strcspn(*entry, "=")})) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : options.environment) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

pid_t start_program(const Command& command, const RunOptions& options, const ScratchDir& streams) {
  const auto open_stream = [&](const char* name, std::string_view bytes, int flags) {
    Descriptor file(open(streams.write(name, bytes).c_str(), flags | O_CLOEXEC));
    if (!file.is_open()) throw std::runtime_error("cannot open " + streams / name);
    return file;
  };
  const Descriptor input = open_stream("in", options.input, O_RDONLY);
  const Descriptor output = open_stream("out", "", O_WRONLY | O_APPEND);
  const Descriptor errors = open_stream("err", "", O_WRONLY | O_APPEND);
  const Spawned child = spawn(command, {.input = input.get(),
                                        .output = output.get(),
                                        .errors = errors.get(),
                                        .environment = environment_for(options),
                                        .own_process_group = true});
  if (child.error != 0)
    throw std::runtime_error("cannot run " + command[0] + ": " + std::strerror(child.error));
  return child.pid;
}

std::optional<int> wait_until(pid_t pid, Clock::time_point deadline) {
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (Clock::now() > deadline) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

std::runtime_error failure(const Command& command, const std::string& what, const Outcome& outcome) {
  std::string text;
  for (const auto& word : command) text += word + " ";
  return std::runtime_error(text + what + "\n" + outcome.out + outcome.err);
}

}  // namespace

Outcome run(const Command& command, const RunOptions& options) {
  const ScratchDir streams;
  const auto start = Clock::now();
  const pid_t pid = start_program(command, options, streams);
  const std::optional<int> status = wait_until(pid, start + options.deadline);
  if (!status) {
    // SIGTERM comes first, so that a launcher can end its ranks.
    kill(-pid, SIGTERM);
    if (!wait_until(pid, Clock::now() + std::chrono::seconds(5))) {
      kill(-pid, SIGKILL);
      waitpid(pid, nullptr, 0);
    }
  }
  Outcome outcome{status.value_or(-1), contents(streams / "out"), contents(streams / "err"),
                  std::chrono::duration<double>(Clock::now() - start).count()};
  if (!status) throw failure(command, "passed its deadline", outcome);
  return outcome;
}

Outcome run_ok(const Command& command, const RunOptions& options) {
  Outcome outcome = run(command, options);
  if (outcome.status != 0) throw failure(command, "ended with " + std::to_string(outcome.status), outcome);
  return outcome;
}

}  // namespace strain::test
