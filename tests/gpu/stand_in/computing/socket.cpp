#include "tests/gpu/stand_in/computing/socket.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <cstring>
#include <sstream>

#include "tests/gpu/stand_in/network.h"

namespace stand_in {
namespace {

[[noreturn]] void fail_to(const std::string& action) {
  throw NcclFailure{ncclSystemError, "Cannot " + action + ": " + std::strerror(errno) + "."};
}

// NCCL's list holds prefixes of interface names, or whole names if it starts with "=".
bool is_listed(const std::string& interface, const std::string& list) {
  const bool exact = list.starts_with('=');
  std::istringstream names(list.substr(exact ? 1 : 0));
  for (std::string name; std::getline(names, name, ',');) {
    if (exact ? interface == name : interface.starts_with(name)) return true;
  }
  return false;
}

sockaddr_in own_address() {
  const char* list = std::getenv("NCCL_SOCKET_IFNAME");
  // A list that starts with "^" only excludes interfaces.
  if (list == nullptr || *list == '\0' || *list == '^') return {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_to("list the interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr != nullptr && each->ifa_addr->sa_family == AF_INET && is_listed(each->ifa_name, list))
      return *reinterpret_cast<const sockaddr_in*>(each->ifa_addr);
  }
  throw NcclFailure{ncclSystemError, std::string("No interface matches NCCL_SOCKET_IFNAME=") + list + "."};
}

// Repeats send() or recv() until all bytes have moved.
template <class Byte, class Move>
void move_all(Byte* data, size_t bytes, const Move& move) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t moved = TEMP_FAILURE_RETRY(move(data + done, bytes - done));
    if (moved <= 0) throw NcclFailure{ncclRemoteError, "A peer has closed its connection."};
    done += moved;
  }
}

}  // namespace

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  if (descriptor < 0) fail_to("open a socket");
  const int on = 1;
  setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

Socket Socket::listen() {
  const sockaddr_in address = own_address();
  Socket listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(listener.descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener.descriptor_, SOMAXCONN) != 0) {
    fail_to("listen");
  }
  return listener;
}

Socket Socket::connect(const sockaddr_in& address) {
  Socket connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto* target = reinterpret_cast<const sockaddr*>(&address);
  if (TEMP_FAILURE_RETRY(::connect(connection.descriptor_, target, sizeof address)) != 0) {
    fail_to(std::string("reach a rank at ") + inet_ntoa(address.sin_addr) +
            " (between hosts, NCCL_SOCKET_IFNAME must name an interface)");
  }
  return connection;
}

Socket Socket::accept() const {
  return Socket(static_cast<int>(TEMP_FAILURE_RETRY(accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC))));
}

sockaddr_in Socket::address() const {
  sockaddr_in address{};
  socklen_t bytes = sizeof address;
  getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &bytes);
  return address;
}

void Socket::write(const void* data, size_t bytes) const {
  move_all(static_cast<const char*>(data), bytes,
           [&](const char* rest, size_t size) { return send(descriptor_, rest, size, MSG_NOSIGNAL); });
}

void Socket::read(void* data, size_t bytes) const {
  move_all(static_cast<char*>(data), bytes,
           [&](char* rest, size_t size) { return recv(descriptor_, rest, size, 0); });
}

void Socket::shut_down() const { shutdown(descriptor_, SHUT_RDWR); }

}  // namespace stand_in
