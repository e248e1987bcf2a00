#include "trainer/checkpoint/folder_lock.h"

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

constexpr int kLockFormat = 1;
constexpr int kHeartbeatsPerTimeout = 15;

// Returns an empty string if the file does not exist. Opening the file afresh makes an NFS client revalidate
// its cache.
std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

// The contents of a lock file.
struct LockHolder {
  int64_t heartbeat = 0;
  std::string host, job;
  int restarts = 0;
  // Identifies the boot and the PID namespace. Where two are equal, a `pid` means the same process.
  std::string pid_space;
  int pid = 0;
  // These are written only under `strainctl run`.
  std::string restart_id;
  int attempt = 0;

  // The heartbeat counter has a fixed width, so that the file can be rewritten in place on a full disk.
  std::string line() const {
    std::ostringstream words;
    words << fmt::format("{} {:012} ", kLockFormat, heartbeat) << std::quoted(host) << ' ' << std::quoted(job)
          << ' ' << restarts << ' ' << std::quoted(pid_space) << ' ' << pid;
    if (!restart_id.empty()) words << ' ' << std::quoted(restart_id) << ' ' << attempt;
    words << '\n';
    return words.str();
  }
};

LockHolder this_process() {
  std::error_code absent;
  const std::string boot = first_line("/proc/sys/kernel/random/boot_id");
  const std::string space = fs::read_symlink("/proc/self/ns/pid", absent);
  return {.host = host_name(),
          .job = slurm_job_id().value_or(""),
          .restarts = slurm_restart_count(),
          .pid_space = boot.empty() || space.empty() ? "" : boot + space,
          .pid = getpid(),
          .restart_id = strainctl_restart_id().value_or(""),
          .attempt = strainctl_restart_count()};
}

std::optional<LockHolder> parse_holder(const std::string& line) {
  std::istringstream words(line);
  LockHolder holder;
  int format = 0;
  words >> format >> holder.heartbeat >> std::quoted(holder.host) >> std::quoted(holder.job) >>
      holder.restarts >> std::quoted(holder.pid_space) >> holder.pid;
  if (!words || format != kLockFormat || holder.pid <= 0) return std::nullopt;
  words >> std::quoted(holder.restart_id) >> holder.attempt;
  return holder;
}

bool has_ended(const LockHolder& other, const LockHolder& self) {
  if (!self.job.empty() && other.job == self.job && other.restarts < self.restarts) return true;
  if (!self.restart_id.empty() && other.restart_id == self.restart_id && other.attempt < self.attempt)
    return true;
  if (self.pid_space.empty() || other.pid_space != self.pid_space) return false;
  const bool zombie = first_line(fmt::format("/proc/{}/stat", other.pid)).find(") Z ") != std::string::npos;
  return zombie || (kill(other.pid, 0) != 0 && errno == ESRCH);
}

std::optional<fs::path> find_other_lock(const fs::path& mine) {
  for (const fs::directory_entry& entry : fs::directory_iterator(mine.parent_path())) {
    const fs::path name = entry.path().filename();
    if (name != mine.filename() && name.string().starts_with(FolderLock::kPrefix)) return entry;
  }
  return std::nullopt;
}

// Waits until the other lock file is released or stale, and removes it. Throws if its holder is alive.
void wait_until_stale(const fs::path& other_lock, const LockHolder& self,
                      std::chrono::milliseconds stale_after,
                      const std::function<void(const std::string&)>& note) {
  const auto start = Clock::now();
  std::string line;
  bool noted = false;
  for (; is_present(other_lock) && Clock::now() - start < stale_after; std::this_thread::sleep_for(50ms)) {
    const std::string now = first_line(other_lock);
    const std::optional<LockHolder> holder = parse_holder(now);
    if (holder && has_ended(*holder, self)) break;
    const std::string who = !holder               ? "another job"
                            : holder->job.empty() ? fmt::format("process {} on {}", holder->pid, holder->host)
                                                  : fmt::format("job {} on {}", holder->job, holder->host);
    if (!line.empty() && !now.empty() && now != line) {
      throw Error("{}: the output folder is in use by {}. Wait for it to end, or give another --output_dir.",
                  other_lock.parent_path().string(), who);
    }
    if (!now.empty()) line = now;
    if (Clock::now() - start > stale_after / 5 && !std::exchange(noted, true)) {
      note(fmt::format("{} was in use by {}; waiting up to {:g} s to be sure that it has ended",
                       other_lock.parent_path().string(), who,
                       std::chrono::duration<double>(stale_after).count()));
    }
  }
  fs::remove(other_lock);
}

}  // namespace

FolderLock::FolderLock(const fs::path& folder, const std::function<void(const std::string&)>& note,
                       std::chrono::milliseconds stale_after) {
  std::random_device random;
  file_ = folder / fmt::format("{}{:08x}{:08x}", kPrefix, random(), random());
  LockHolder self = this_process();
  // Each job looks for other locks again after it has written its own, so two jobs cannot both see none.
  for (;;) {
    while (const auto other_lock = find_other_lock(file_))
      wait_until_stale(*other_lock, self, stale_after, note);
    if (!(std::ofstream(file_) << self.line() << std::flush)) {
      const int error_number = errno;
      unlink(file_.c_str());
      throw Error("{}: cannot write to the output folder: {}. Give another --output_dir.", folder.string(),
                  std::generic_category().message(error_number));
    }
    if (!find_other_lock(file_)) break;
    fs::remove(file_);
    std::this_thread::sleep_for(1ms * (random() % 200));
  }
  heartbeat_ = std::jthread(
      [this, self, pause = stale_after / kHeartbeatsPerTimeout](const std::stop_token& stop) mutable {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        while (!std::condition_variable_any().wait_for(lock, stop, pause,
                                                       [&] { return stop.stop_requested(); })) {
          ++self.heartbeat;
          // This mode does not create the file, so a lock that another job has removed stays removed.
          std::fstream(file_, std::ios::in | std::ios::out) << self.line();
        }
      });
}

FolderLock::~FolderLock() {
  heartbeat_ = {};
  unlink(file_.c_str());
}

void FolderLock::check() const {
  if (std::ifstream(file_)) return;
  throw Error(
      "{}: another job has taken the output folder while this one was suspended, or the folder was removed. "
      "This job leaves it alone.",
      file_.parent_path().string());
}

}  // namespace strain
