#include "trainer/report/wandb.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include "posix/process.h"
#include "runtime/error.h"
#include "trainer/report/log_file.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr const char* kProgram = "strain-wandb";

std::string program_path() {
  std::error_code ignored;
  const fs::path beside = fs::read_symlink("/proc/self/exe", ignored).parent_path() / kProgram;
  return access(beside.c_str(), X_OK) == 0 ? beside.string() : kProgram;
}

// The child finishes when its standard input is closed, which also happens if this process crashes.
class Wandb : public MetricsMonitor {
 public:
  explicit Wandb(fs::path output_dir) : folder_(std::move(output_dir)), log_(folder_ / "wandb.log") {
    const auto fail_to_start = [&](int error) {
      fail(fmt::format("cannot start {}: {}", kProgram, std::strerror(error)));
    };
    Pipe input;
    if (!input.reader.is_open()) fail_to_start(errno);
    const Descriptor log(open(log_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    if (!log.is_open()) fail_to_start(errno);
    // Ctrl-C and Slurm's warning of the time limit ask for a checkpoint, and the child must outlive that. Its
    // own process group and the blocked signals keep them from reaching it.
    const Spawned child =
        spawn({program_path(), "--follow", fs::absolute(folder_)}, {.input = input.reader.get(),
                                                                    .output = log.get(),
                                                                    .errors = log.get(),
                                                                    .blocked_signals = {SIGUSR1, SIGUSR2},
                                                                    .own_process_group = true});
    if (child.error != 0) fail_to_start(child.error);
    child_ = child.pid;
    input_ = std::move(input.writer);
  }

  ~Wandb() override { stop(10s); }
  Wandb(const Wandb&) = delete;
  Wandb& operator=(const Wandb&) = delete;

  void add(const Point& /*point*/) override {
    if (has_ended()) fail(last_log_line());
  }

  void finish() override {
    if (!stop(90s)) fail("it was still uploading 90 seconds after the run ended");
    if (status_ != 0) fail(last_log_line());
  }

 private:
  bool has_ended() {
    if (child_ != 0 && waitpid(child_, &status_, WNOHANG) != 0) child_ = 0;
    return child_ == 0;
  }

  // Asks the child to finish, and kills it after `timeout`. Returns whether it ended in time.
  bool stop(std::chrono::seconds timeout) {
    input_ = Descriptor();
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (!has_ended() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(50ms);
    if (has_ended()) return true;
    kill(-child_, SIGKILL);
    waitpid(std::exchange(child_, 0), &status_, 0);
    return false;
  }

  std::string last_log_line() const {
    std::string log = read_log(log_);
    log.erase(log.find_last_not_of(" .\r\n") + 1);
    return fmt::format("{:.300} (see {})", log.empty() ? "it ended" : log.substr(log.rfind('\n') + 1),
                       log_.string());
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw Error("{}. Send the run later with `{} {}`.", cause, kProgram, folder_.string());
  }

  fs::path folder_;
  fs::path log_;
  pid_t child_ = 0;   // 0 once it has ended
  Descriptor input_;  // the child's standard input
  int status_ = 0;
};

}  // namespace

std::unique_ptr<MetricsMonitor> start_wandb(const fs::path& output_dir) {
  return std::make_unique<Wandb>(output_dir);
}

}  // namespace strain
