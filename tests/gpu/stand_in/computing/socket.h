#pragma once

#include <netinet/in.h>

#include <cstddef>
#include <utility>

namespace stand_in {

// A blocking TCP socket. Any failure throws NcclFailure, whose status is ncclRemoteError if the peer has
// gone.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  // Listens on the interface that NCCL_SOCKET_IFNAME names, or else on loopback.
  static Socket listen();
  static Socket connect(const sockaddr_in& address);
  Socket accept() const;
  sockaddr_in address() const;

  void write(const void* data, size_t bytes) const;
  void read(void* data, size_t bytes) const;

  // Makes reads and writes fail at both ends, also those that other threads have begun.
  void shut_down() const;

 private:
  explicit Socket(int descriptor);

  int descriptor_ = -1;
};

}  // namespace stand_in
