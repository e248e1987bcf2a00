#include "spank/node/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <memory>

#include "posix/descriptor.h"

namespace strain::spank {
namespace {

std::string address_text(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

}  // namespace

std::optional<Subnet> Subnet::parse(const std::string& text) {
  const size_t slash = text.find('/');
  Subnet subnet{.is_v6 = text.find(':') != std::string::npos};
  if (inet_pton(subnet.is_v6 ? AF_INET6 : AF_INET, text.substr(0, slash).c_str(), subnet.bytes.data()) != 1) {
    return std::nullopt;
  }
  const int width = subnet.is_v6 ? 128 : 32;
  const auto bits = slash == std::string::npos ? width : to_number(text.substr(slash + 1), 0, width);
  if (!bits) return std::nullopt;
  subnet.prefix_bits = *bits;
  return subnet;
}

bool Subnet::holds(const std::string& address) const {
  const auto other = parse(address);
  if (!other || other->is_v6 != is_v6) return false;
  for (int bit = 0; bit < prefix_bits; ++bit) {
    if (((bytes[bit / 8] ^ other->bytes[bit / 8]) & 0x80 >> bit % 8) != 0) return false;
  }
  return true;
}

std::vector<Interface> own_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
      if (one->ifa_addr == nullptr || one->ifa_addr->sa_family != family) continue;
      if ((one->ifa_flags & IFF_UP) == 0 || one->ifa_netmask == nullptr) continue;
      const std::string address = address_text(one->ifa_addr);
      // A link-local address ends in "%eth0", so it does not parse and is skipped.
      auto subnet = Subnet::parse(address);
      const auto mask = Subnet::parse(address_text(one->ifa_netmask));
      if (!subnet || !mask) continue;
      subnet->prefix_bits = 0;
      for (const uint8_t byte : mask->bytes) subnet->prefix_bits += std::popcount(byte);
      interfaces.push_back({one->ifa_name, address, *subnet});
    }
  }
  return interfaces;
}

bool is_network(const std::string& text) {
  if (Subnet::parse(text)) return true;
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || c == ':';
  };
  return !text.empty() && text.size() < IF_NAMESIZE && std::ranges::all_of(text, plain);
}

const Interface* find_interface(const std::vector<Interface>& interfaces, const std::string& network) {
  const auto subnet = Subnet::parse(network);
  const auto found = std::ranges::find_if(interfaces, [&](const Interface& one) {
    return subnet ? subnet->holds(one.address) : one.name == network;
  });
  return found == interfaces.end() ? nullptr : &*found;
}

Words resolve(const std::string& host) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &wanted, &first) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  Words addresses;
  for (const addrinfo* one = first; one != nullptr; one = one->ai_next)
    addresses.push_back(address_text(one->ai_addr));
  return addresses;
}

std::string own_host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool port_is_free(int port) {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // A server would set SO_REUSEADDR too, so the previous step's closed connections do not make the port busy.
  const int yes = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
         errno != EADDRINUSE;
}

}  // namespace strain::spank
