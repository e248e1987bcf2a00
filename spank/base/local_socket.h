// Helpers for abstract Unix sockets, through which one user's tasks on a node talk to each other. An abstract
// name leaves no file behind, but any user can bind or connect to it, so both ends must check is_own_user().
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <string>

#include "posix/descriptor.h"

namespace strain::spank {

// The user's id becomes part of the name.
inline sockaddr_un abstract_address(const std::string& purpose, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (purpose + " " + std::to_string(geteuid()) + " " + name)
      .copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return address;
}

inline bool is_own_user(const Descriptor& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

// Sets a timeout. `option` is SO_SNDTIMEO, which also limits connect(), or SO_RCVTIMEO, which also limits
// accept().
inline void limit_wait(const Descriptor& connection, int option, int seconds) {
  const timeval limit{.tv_sec = seconds};
  setsockopt(connection.get(), SOL_SOCKET, option, &limit, sizeof limit);
}

}  // namespace strain::spank
