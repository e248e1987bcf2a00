#include "spank/strainctl/run_signals.h"

#include <fcntl.h>

#include <cstring>
#include <tuple>

#include "spank/base/text.h"

namespace strain::spank {
namespace {

int caught_signals_writer = -1;

void queue_signal(int signal) {
  const int saved_errno = errno;
  std::ignore = write(caught_signals_writer, &signal, sizeof signal);
  errno = saved_errno;
}

}  // namespace

CaughtSignals::CaughtSignals() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    throw Refusal(std::string("cannot make a pipe: ") + std::strerror(errno));
  reader_ = Descriptor(ends[0]);
  caught_signals_writer = ends[1];
  struct sigaction action {};
  action.sa_handler = queue_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD})
    sigaction(signal, &action, nullptr);
}

std::vector<int> CaughtSignals::take() {
  std::vector<int> signals;
  for (int signal = 0; read(reader_.get(), &signal, sizeof signal) > 0;) {
    if (signal == SIGCHLD) continue;
    signals.push_back(signal);
    told_to_end_ = told_to_end_ || !is_user_signal(signal);
  }
  return signals;
}

}  // namespace strain::spank
