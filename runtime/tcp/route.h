// Resolves host names, finds this host's address on a network, and sends one-line reports.
#pragma once

#include <netdb.h>

#include <memory>
#include <string>
#include <vector>

namespace strain::tcp {

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

// Calls getaddrinfo() with `flags`. Returns null if it finds no address.
Addresses look_up(const std::string& host, const std::string& port, int flags);

// Returns the numeric address from which this host would send to the first of `hosts` that is not reached
// through loopback. If there is no such host, it returns this host's first network address, or else loopback.
// It contacts none of the hosts.
std::string own_address_towards(const std::vector<std::string>& hosts);

// Sends a line, and waits up to a second for an answer, so that the receiver has the line before the caller
// goes on. Failures are ignored.
void send_line(const std::string& host, const std::string& port, const std::string& line);

}  // namespace strain::tcp
