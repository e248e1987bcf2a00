// Reads this host's network interfaces, addresses and ports.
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

  // Parses a subnet such as "10.1.0.0/16", or a single address.
  static std::optional<Subnet> parse(const std::string& text);
  bool holds(const std::string& address) const;
};

// One address of one interface.
struct Interface {
  std::string name;
  std::string address;
  Subnet subnet;
};

// Returns the interfaces that are up, with IPv4 addresses first. It leaves out link-local IPv6 addresses,
// which another node cannot use as they are.
std::vector<Interface> own_interfaces();

// Returns whether the text has the form of an interface's name or of a subnet.
bool is_network(const std::string& text);

// Returns the first interface that matches `network`, which is an interface's name or a subnet. Returns null
// if none does.
const Interface* find_interface(const std::vector<Interface>& interfaces, const std::string& network);

// Returns the addresses of a host name. It may wait for DNS.
Words resolve(const std::string& host);

std::string own_host_name();

// Returns whether a server could listen on the TCP port now.
bool port_is_free(int port);

}  // namespace strain::spank
