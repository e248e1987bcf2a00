#include "spank/strainctl/signal_relay.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include <csignal>

#include "spank/ending/processes.h"

namespace strain::spank {
namespace {

// The sender may signal the children slightly later than the supervisor, so the collector waits this long.
constexpr timespec kDeliveryDelay{.tv_nsec = 50'000'000};

// Reads signal numbers from the supervisor, and answers whether this process has received each signal too.
[[noreturn]] void collect_signals(Descriptor socket) {
  prctl(PR_SET_NAME, "strain-signals");
  close_descriptors_except(socket.get());
  for (Channel supervisor(std::move(socket)); supervisor.is_open();) {
    const auto number = to_number(supervisor.await_line(std::chrono::hours(24)).value_or(""));
    if (!number) continue;
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, *number);
    supervisor.send(sigtimedwait(&one, nullptr, &kDeliveryDelay) == *number ? "yes" : "no");
  }
  _exit(0);
}

}  // namespace

SignalRelay::SignalRelay(pid_t program) : program_(program) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  to_collector_ = Channel(Descriptor(ends[0]));
  Descriptor collectors_end(ends[1]);
  if (fork() == 0) collect_signals(std::move(collectors_end));
}

void SignalRelay::pass_on(int signal) {
  while (to_collector_.next_line()) continue;  // Discard any answer that came too late.
  to_collector_.send(std::to_string(signal));
  if (to_collector_.await_line(std::chrono::seconds(2)) != "yes") kill(program_, signal);
}

}  // namespace strain::spank
