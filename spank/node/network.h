#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "spank/base/text.h"

namespace strain::spank {

// An IPv4 or IPv6 address, and how many of its leading bits name the network.
struct Subnet {
  bool is_v6 = false;
  std::array<uint8_t, 16> bytes{};
  int prefix_bits = 0;

  // "10.1.0.0/16", or a lone address.
  static std::optional<Subnet> parse(const std::string& text);
  bool holds(const std::string& address) const;
};

// One address of one interface.
struct Interface {
  std::string name;
  std::string address;
  Subnet subnet;
};

// Those that are up, IPv4 first. Link-local IPv6 addresses, which no other node can use as they are, are left
// out.
std::vector<Interface> own_interfaces();

// Whether the text has the form of an interface's name or of a subnet.
bool is_network(const std::string& text);

// `network` is an interface's name or a subnet.
const Interface* find_interface(const std::vector<Interface>& interfaces, const std::string& network);

// The addresses of a host name. May wait for DNS.
Words resolve(const std::string& host);

std::string own_host_name();

// Whether a server could listen on the TCP port now.
bool port_is_free(int port);

}  // namespace strain::spank
