#include "trainer/report/wandb.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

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

// Returns 0 or an error number. The child is deaf to Ctrl-C and to Slurm's warning of the time limit, since
// it has to outlast the checkpoint that they ask for.
int spawn(pid_t& child, std::vector<std::string> words, int input, const fs::path& log) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR1);
  sigaddset(&blocked, SIGUSR2);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  std::vector<char*> arguments(words.size() + 1);
  for (size_t index = 0; index < words.size(); ++index) arguments[index] = words[index].data();
  const int error_number =
      posix_spawnp(&child, arguments.front(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error_number;
}

// The end of its standard input tells the child that the run is over, however that came about.
class Wandb : public Monitor {
 public:
  explicit Wandb(fs::path output_dir) : folder_(std::move(output_dir)), log_(folder_ / "wandb.log") {
    std::array<int, 2> ends{-1, -1};
    const int error_number =
        pipe2(ends.data(), O_CLOEXEC) != 0
            ? errno
            : spawn(child_, {program_path(), "--follow", fs::absolute(folder_)}, ends[0], log_);
    close(ends[0]);
    input_ = ends[1];
    if (error_number == 0) return;
    close(input_);
    fail(fmt::format("cannot start {}: {}", kProgram, std::strerror(error_number)));
  }

  ~Wandb() override { stop(10s); }
  Wandb(const Wandb&) = delete;
  Wandb& operator=(const Wandb&) = delete;

  void add(const Point& /*point*/) override {
    if (has_ended()) fail(last_words());
  }

  void finish() override {
    if (!stop(90s)) fail("it was still busy 90 seconds after the run");
    if (status_ != 0) fail(last_words());
  }

 private:
  bool has_ended() {
    if (child_ != 0 && waitpid(child_, &status_, WNOHANG) != 0) child_ = 0;
    return child_ == 0;
  }

  // Returns whether the child ended by itself.
  bool stop(std::chrono::seconds patience) {
    close(std::exchange(input_, -1));
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (!has_ended() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(50ms);
    if (has_ended()) return true;
    kill(-child_, SIGKILL);
    waitpid(std::exchange(child_, 0), &status_, 0);
    return false;
  }

  std::string last_words() const {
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
  pid_t child_ = 0;  // 0 once it has ended
  int input_ = -1;
  int status_ = 0;
};

}  // namespace

std::unique_ptr<Monitor> start_wandb(const fs::path& output_dir) {
  return std::make_unique<Wandb>(output_dir);
}

}  // namespace strain
