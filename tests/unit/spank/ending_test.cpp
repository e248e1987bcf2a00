// Tests which exits of a task count as failures, and what the user is told about them.
#include <sys/wait.h>

#include <csignal>

#include "spank/ending/verdict.h"
#include "tests/support/catch.h"

using namespace strain::spank;
using namespace std::chrono_literals;

namespace {

constexpr Clock::time_point kStart{24h};

int exited(int status) { return W_EXITCODE(status, 0); }

bool caused_by_signal(const std::vector<int>& signals, int wait_status, Clock::duration later) {
  StepSignals received;
  for (const int signal : signals) received.note(signal, kStart);
  return received.caused(wait_status, kStart + later);
}

}  // namespace

TEST_CASE("an exit is never attributed to a signal that the step did not get, or to a routine one") {
  for (const int wait_status : {exited(1), exited(128 + SIGTERM), SIGTERM, SIGSEGV}) {
    CHECK_FALSE(caused_by_signal({}, wait_status, 0s));
    CHECK_FALSE(caused_by_signal({SIGTSTP, SIGCONT, SIGWINCH}, wait_status, 0s));
  }
}

TEST_CASE(
    "an exit is attributed to SIGTERM or Slurm's warning at any time, and to other signals for a minute") {
  CHECK(caused_by_signal({SIGTERM}, exited(1), 1h));
  CHECK(caused_by_signal({SIGCONT, SIGUSR1}, exited(1), 1h));
  CHECK(caused_by_signal({SIGUSR1, SIGCONT}, exited(1), 1h));
  CHECK(caused_by_signal({SIGUSR1}, exited(1), 59s));
  CHECK_FALSE(caused_by_signal({SIGUSR1}, exited(1), 61s));
  CHECK(caused_by_signal({SIGUSR1}, exited(128 + SIGUSR1), 1h));
}

TEST_CASE("a crash is attributed only to SIGTERM, and only just after it or while Slurm is ending the job") {
  for (const int crash : {SIGSEGV, SIGABRT, SIGKILL, exited(128 + SIGSEGV)}) {
    CHECK_FALSE(caused_by_signal({SIGCONT, SIGUSR1}, crash, 0s));
    CHECK(caused_by_signal({SIGTERM}, crash, 1s));
    CHECK_FALSE(caused_by_signal({SIGTERM}, crash, 3s));
    CHECK(caused_by_signal({SIGCONT, SIGTERM}, crash, 1h));
  }
}

TEST_CASE("the first failure is named once and repeated last, and a stopping step has none") {
  Verdict failed;
  CHECK(failed.note_failure(exited(7), "rank 3", kStart) == "first failure: rank 3");
  failed.note_stopping();
  CHECK(failed.note_failure(exited(1), "rank 0", kStart).empty());
  CHECK(failed.last_line(kStart + 1h) == "the step failed: rank 3");

  Verdict stopping;
  stopping.note_signal(SIGUSR1, kStart);
  CHECK(stopping.note_failure(SIGUSR1, "rank 3", kStart).empty());
  CHECK(stopping.note_failure(SIGABRT, "rank 0", kStart).empty());
  CHECK(stopping.last_line(kStart).empty());
}

TEST_CASE("a program's own explanation is the cause, unless it is an earlier program's") {
  Verdict explained;
  explained.note_explanation("no disk", kStart);
  Verdict earlier = explained;
  CHECK(explained.last_line(kStart + 1s) == "the step failed: no disk");
  CHECK(explained.note_failure(exited(1), "rank 3", kStart + 1s).empty());
  CHECK(explained.last_line(kStart + 1h) == "the step failed: no disk");

  CHECK(earlier.last_line(kStart + 1h).empty());
  CHECK(earlier.note_failure(exited(1), "rank 3", kStart + 1h) == "first failure: rank 3");
}
