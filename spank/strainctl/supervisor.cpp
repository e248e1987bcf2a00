#include "spank/strainctl/supervisor.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <map>
#include <utility>

#include "spank/strainctl/slurm_tools.h"
#include "spank/task.h"

namespace strain::spank {
namespace {

constexpr int kFailureSignal = SIGURG;

void mask_one(int how, int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  sigprocmask(how, &one, nullptr);
}

// Slurm signals every process of a step, and a terminal every process of a group.
bool child_has_it_too(const signalfd_siginfo& signal) {
  return signal.ssi_code == SI_KERNEL || signal.ssi_pid == 0 ||
         read_file("/proc/" + std::to_string(signal.ssi_pid) + "/comm").value_or("slurmstepd\n") ==
             "slurmstepd\n";
}

void signal_descendants(int signal) {
  std::multimap<pid_t, pid_t> children;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", unreadable)) {
    // PID (NAME) STATE PARENT ...
    const std::string stat = read_file(entry.path() / "stat").value_or("");
    const Words fields = split(stat.substr(stat.rfind(')') + 1), " ");
    const auto pid = to_number(entry.path().filename().string());
    if (pid && fields.size() > 1) children.emplace(to_number(fields[1]).value_or(0), *pid);
  }
  for (std::vector<pid_t> parents{getpid()}; !parents.empty();) {
    const auto child = children.extract(parents.back());
    if (child.empty()) {
      parents.pop_back();
    } else {
      kill(child.mapped(), signal);
      parents.push_back(child.mapped());
    }
  }
}

// Reaps the orphans too.
bool has_ended(pid_t child, int& status) {
  for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (ended == child) return true;
  }
  return false;
}

[[noreturn]] void end_as(int status) {
  if (WIFSIGNALED(status)) {
    const rlimit none{};  // the child's core is the one to keep
    setrlimit(RLIMIT_CORE, &none);
    prctl(PR_SET_DUMPABLE, 0);
    std::signal(WTERMSIG(status), SIG_DFL);
    mask_one(SIG_UNBLOCK, WTERMSIG(status));
    raise(WTERMSIG(status));
  }
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

class Supervisor {
 public:
  Supervisor(pid_t child, bool ends_on_failure) : child_(child), armed_(ends_on_failure) {}

  void take(const signalfd_siginfo& signal) {
    const int number = static_cast<int>(signal.ssi_signo);
    if (number == kFailureSignal) {
      if (std::exchange(armed_, false)) alarm(kSettleSeconds);
    } else if (number == SIGALRM && signal.ssi_code == SI_KERNEL) {
      signal_descendants(terminated_ ? SIGKILL : SIGTERM);
      if (!std::exchange(terminated_, true)) alarm(Settings().grace_seconds);
    } else if (number != SIGCHLD && !child_has_it_too(signal)) {
      kill(child_, number);
    }
  }

  // Whether a failure of the child would be the step's first.
  bool armed() const { return armed_; }

 private:
  pid_t child_;
  bool armed_;
  bool terminated_ = false;
};

}  // namespace

void hold_failure_signal() { mask_one(SIG_BLOCK, kFailureSignal); }

void release_failure_signal() { mask_one(SIG_UNBLOCK, kFailureSignal); }

// The controller refuses this for a job that is being cancelled, whose tasks then keep their whole KillWait.
void announce_failure(const std::string& step) {
  run_tool({"scancel", "--quiet", "--ctld", "--signal=URG", step});
}

void fork_supervised(const std::string& step, bool ends_on_failure, const Answers& answers) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  std::signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const int signals = signalfd(-1, &all, SFD_CLOEXEC);
  const pid_t child = signals < 0 ? -1 : fork();
  if (child < 0) throw Refusal(std::string("cannot start a process: ") + std::strerror(errno));
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    return;
  }

  Supervisor supervisor(child, ends_on_failure);
  std::array<pollfd, 2> events{{{signals, POLLIN}, {answers.descriptor(), POLLIN}}};
  int status = 0;
  for (bool runs = true; poll(events.data(), events.size(), runs ? -1 : 0) != 0;) {
    if (events[1].revents != 0) answers.serve();
    signalfd_siginfo signal{};
    if (events[0].revents != 0 && read(signals, &signal, sizeof signal) > 0 &&
        (runs || signal.ssi_signo == kFailureSignal)) {
      supervisor.take(signal);
    }
    runs = runs && !has_ended(child, status);
  }
  if (is_failure(status) && supervisor.armed()) announce_failure(step);
  // Without a cgroup, Slurm loses sight of orphans, and waits for as long as they hold the step's output
  // open.
  if (ends_on_failure && (is_failure(status) || !supervisor.armed())) signal_descendants(SIGKILL);
  end_as(status);
}

}  // namespace strain::spank
