#include "trainer/checkpoint/guard.h"

#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <fstream>
#include <iomanip>
#include <mutex>
#include <optional>
#include <random>
#include <sstream>
#include <utility>

#include "runtime/error.h"
#include "runtime/launcher.h"
#include "trainer/io/input_file.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kGuardFormat = 1;
constexpr int kBeatsPerSilence = 15;

// Empty where there is no such file. Each opening gets past an NFS client's cache.
std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

struct Holder {
  int64_t beat = 0;
  std::string host, job;
  int restarts = 0;
  std::string processes;  // the same wherever `pid` means the same process
  int pid = 0;

  // The beat has a fixed width, so that the file can be rewritten in place on a full disk.
  std::string line() const {
    std::ostringstream words;
    words << fmt::format("{} {:012} ", kGuardFormat, beat) << std::quoted(host) << ' ' << std::quoted(job)
          << ' ' << restarts << ' ' << std::quoted(processes) << ' ' << pid << '\n';
    return words.str();
  }
};

Holder this_process() {
  std::error_code absent;
  const std::string boot = first_line("/proc/sys/kernel/random/boot_id");
  const std::string space = fs::read_symlink("/proc/self/ns/pid", absent);
  return {.host = host_name(),
          .job = slurm_job_id().value_or(""),
          .restarts = slurm_restart_count(),
          .processes = boot.empty() || space.empty() ? "" : boot + space,
          .pid = getpid()};
}

std::optional<Holder> parse_holder(const std::string& line) {
  std::istringstream words(line);
  Holder holder;
  int format = 0;
  words >> format >> holder.beat >> std::quoted(holder.host) >> std::quoted(holder.job) >> holder.restarts >>
      std::quoted(holder.processes) >> holder.pid;
  return words && format == kGuardFormat && holder.pid > 0 ? std::optional(holder) : std::nullopt;
}

bool is_gone(const Holder& other, const Holder& self) {
  if (!self.job.empty() && other.job == self.job && other.restarts < self.restarts) return true;
  if (self.processes.empty() || other.processes != self.processes) return false;
  const bool zombie = first_line(fmt::format("/proc/{}/stat", other.pid)).find(") Z ") != std::string::npos;
  return zombie || (kill(other.pid, 0) != 0 && errno == ESRCH);
}

std::optional<fs::path> find_rival(const fs::path& mine) {
  for (const fs::directory_entry& entry : fs::directory_iterator(mine.parent_path())) {
    const fs::path name = entry.path().filename();
    if (name != mine.filename() && name.string().starts_with(FolderGuard::kPrefix)) return entry;
  }
  return std::nullopt;
}

// Returns once the rival's file is gone.
void outlast(const fs::path& rival, const Holder& self, std::chrono::milliseconds silence,
             const std::function<void(const std::string&)>& note) {
  const auto start = Clock::now();
  std::string line;
  bool noted = false;
  for (; is_present(rival) && Clock::now() - start < silence; std::this_thread::sleep_for(50ms)) {
    const std::string now = first_line(rival);
    const std::optional<Holder> holder = parse_holder(now);
    if (holder && is_gone(*holder, self)) break;
    const std::string who = !holder               ? "another job"
                            : holder->job.empty() ? fmt::format("process {} on {}", holder->pid, holder->host)
                                                  : fmt::format("job {} on {}", holder->job, holder->host);
    if (!line.empty() && !now.empty() && now != line) {
      throw Error("{}: the output folder is in use by {}. Wait for it to end, or give another --output_dir.",
                  rival.parent_path().string(), who);
    }
    if (!now.empty()) line = now;
    if (Clock::now() - start > silence / 5 && !std::exchange(noted, true)) {
      note(fmt::format("{} was in use by {}; waiting up to {:g} s to be sure that it has ended",
                       rival.parent_path().string(), who, std::chrono::duration<double>(silence).count()));
    }
  }
  fs::remove(rival);
}

}  // namespace

FolderGuard::FolderGuard(const fs::path& folder, const std::function<void(const std::string&)>& note,
                         std::chrono::milliseconds silence) {
  std::random_device random;
  file_ = folder / fmt::format("{}{:08x}{:08x}", kPrefix, random(), random());
  Holder self = this_process();
  // Each looks for the other after it has made its own file, so two cannot both find none.
  for (;;) {
    while (const auto rival = find_rival(file_)) outlast(*rival, self, silence, note);
    if (!(std::ofstream(file_) << self.line() << std::flush)) {
      const int error_number = errno;
      unlink(file_.c_str());
      throw Error("{}: cannot write to the output folder: {}. Give another --output_dir.", folder.string(),
                  std::generic_category().message(error_number));
    }
    if (!find_rival(file_)) break;
    fs::remove(file_);
    std::this_thread::sleep_for(1ms * (random() % 200));
  }
  heart_ =
      std::jthread([this, self, pause = silence / kBeatsPerSilence](const std::stop_token& stop) mutable {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        while (!std::condition_variable_any().wait_for(lock, stop, pause,
                                                       [&] { return stop.stop_requested(); })) {
          ++self.beat;
          std::fstream(file_, std::ios::in | std::ios::out) << self.line();  // which does not create it
        }
      });
}

FolderGuard::~FolderGuard() {
  heart_ = {};
  unlink(file_.c_str());
}

void FolderGuard::check() const {
  if (std::ifstream(file_)) return;
  throw Error(
      "{}: another job has taken the output folder while this one stood still, or the folder was removed. "
      "This job leaves it alone.",
      file_.parent_path().string());
}

}  // namespace strain
