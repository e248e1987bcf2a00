#include "runtime/tcp/route.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <optional>

#include "runtime/tcp/connection.h"

namespace strain::tcp {
namespace {

// Returns the address as text, or nothing for a loopback or link-local address, which other hosts cannot use.
std::optional<std::string> network_address(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> buffer{};
  if (getnameinfo(address, size, buffer.data(), buffer.size(), nullptr, 0, NI_NUMERICHOST) != 0)
    return std::nullopt;
  std::string text = buffer.data();
  if (text.starts_with("127.") || text == "::1" || text.starts_with("fe80:")) return std::nullopt;
  return text;
}

// Connecting a datagram socket chooses a route, and sends nothing.
Socket connect_datagram(const addrinfo& address) {
  Socket aimed(socket(address.ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return connect(aimed.descriptor(), address.ai_addr, address.ai_addrlen) == 0 ? std::move(aimed) : Socket();
}

std::optional<std::string> source_towards(const addrinfo& destination) {
  sockaddr_storage source{};
  socklen_t size = sizeof source;
  auto* generic = reinterpret_cast<sockaddr*>(&source);
  if (getsockname(connect_datagram(destination).descriptor(), generic, &size) != 0) return std::nullopt;
  return network_address(generic, size);
}

std::optional<std::string> first_interface() {
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return std::nullopt;
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(all, freeifaddrs);
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr == nullptr || (one->ifa_flags & IFF_RUNNING) == 0) continue;
    if (auto address = network_address(one->ifa_addr, sizeof(sockaddr_in6))) return address;
  }
  return std::nullopt;
}

}  // namespace

Addresses look_up(const std::string& host, const std::string& port, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  return {getaddrinfo(host.c_str(), port.c_str(), &hints, &found) == 0 ? found : nullptr, freeaddrinfo};
}

std::string own_address_towards(const std::vector<std::string>& hosts) {
  for (const std::string& host : hosts) {
    const Addresses addresses = look_up(host, "9", 0);
    for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
      if (const auto source = source_towards(*address)) return *source;
    }
  }
  return first_interface().value_or("127.0.0.1");
}

void send_line(const std::string& host, const std::string& port, const std::string& line) {
  constexpr int kTimeoutMs = 500;
  const Addresses theirs = look_up(host, port, 0);
  if (!theirs) return;
  const Socket caller(socket(theirs->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(caller.descriptor(), theirs->ai_addr, theirs->ai_addrlen) != 0 && errno != EINPROGRESS) return;
  pollfd connected{caller.descriptor(), POLLOUT}, answered{caller.descriptor(), POLLIN};
  const std::string bytes = line + "\n";
  if (poll(&connected, 1, kTimeoutMs) == 1 &&
      send(caller.descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0)
    poll(&answered, 1, kTimeoutMs);
}

}  // namespace strain::tcp
