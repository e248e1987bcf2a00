#include "spank/restart/slurmd_probe.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <memory>

#include "posix/descriptor.h"
#include "spank/base/due_time.h"
#include "spank/restart/file_limit.h"

namespace strain::spank {
namespace {

// The kernel sends a SYN again after one second and after three.
constexpr std::chrono::milliseconds kHandshakeTimeout(3500);
constexpr std::chrono::milliseconds kDaemonTimeout(5000);

ProbeResult result_of(int error) {
  if (error == ECONNREFUSED) return ProbeResult::kRefuses;
  const bool unreachable = error == EHOSTUNREACH || error == ENETUNREACH || error == ETIMEDOUT;
  return unreachable ? ProbeResult::kSilent : ProbeResult::kAnswers;
}

// A probe is over once its socket is closed.
struct PortProbe {
  Descriptor socket;
  bool connected = false;
  ProbeResult result = ProbeResult::kSilent;

  void finish(int error) { *this = {.result = result_of(error)}; }

  void start(const SlurmdAddress& address, ProbeDepth depth) {
    const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(address.host.c_str(), address.port.c_str(), &wanted, &found) != 0) return finish(0);
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
    // slurmd listens only on IPv4, unless the site has chosen otherwise.
    const addrinfo* chosen = found;
    for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
      if (chosen->ai_family != AF_INET && one->ai_family == AF_INET) chosen = one;
    }
    socket = Descriptor(::socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (depth == ProbeDepth::kHandshake) {
      // These hold back the handshake's last packet, and make close() send a reset in its place.
      const int on = 1;
      const linger reset{.l_onoff = 1, .l_linger = 0};
      setsockopt(socket.get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &on, sizeof on);
      setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    }
    if (connect(socket.get(), chosen->ai_addr, chosen->ai_addrlen) != 0 && errno != EINPROGRESS)
      finish(errno);
  }

  void advance(ProbeDepth depth) {
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    if (error != 0 || connected || depth == ProbeDepth::kHandshake) return finish(error);
    connected = true;
    shutdown(socket.get(), SHUT_WR);
  }
};

}  // namespace

std::vector<ProbeResult> probe_slurmds(const std::vector<SlurmdAddress>& addresses, ProbeDepth depth) {
  const RaisedFileLimit limit;
  std::vector<PortProbe> probes(addresses.size());
  for (size_t i = 0; i < probes.size(); ++i) probes[i].start(addresses[i], depth);
  const auto deadline = Clock::now() + (depth == ProbeDepth::kDaemon ? kDaemonTimeout : kHandshakeTimeout);
  std::vector<pollfd> events(probes.size());
  while (std::ranges::any_of(probes, [](const PortProbe& probe) { return probe.socket.is_open(); })) {
    std::ranges::transform(probes, events.begin(), [](const PortProbe& probe) {
      return pollfd{probe.socket.get(), static_cast<short>(probe.connected ? POLLIN : POLLOUT)};
    });
    if (poll(events.data(), events.size(), milliseconds_until(deadline)) == 0) break;
    for (size_t i = 0; i < probes.size(); ++i) {
      if (events[i].revents != 0) probes[i].advance(depth);
    }
  }
  std::vector<ProbeResult> results(probes.size());
  std::ranges::transform(probes, results.begin(), &PortProbe::result);
  return results;
}

}  // namespace strain::spank
