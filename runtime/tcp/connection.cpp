#include "runtime/tcp/connection.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <charconv>
#include <cstring>
#include <thread>

#include "runtime/error.h"
#include "runtime/tcp/route.h"

namespace strain::tcp {
namespace {

using namespace std::chrono_literals;

constexpr size_t kHeaderBytes = 5;

template <class Value>
void set_option(const Socket& socket, int level, int option, Value value) {
  setsockopt(socket.descriptor(), level, option, &value, sizeof value);
}

// A null `host` gives the wildcard address.
Addresses resolve(const char* host, const std::string& port, int family = AF_UNSPEC) {
  uint16_t number = 0;
  if (*std::from_chars(port.data(), port.data() + port.size(), number).ptr != '\0' || number == 0) {
    throw Error("MASTER_PORT={} is not a port number. Set it to a number from 1 to 65535.", port);
  }
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_family = family, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(host, port.c_str(), &hints, &found)) {
    throw Error("cannot resolve MASTER_ADDR={}: {}. Set it to an address of rank 0's node.",
                host == nullptr ? "" : host, gai_strerror(status));
  }
  return {found, freeaddrinfo};
}

// On failure the socket has no descriptor, and errno has the cause.
Socket listen_on(const addrinfo& address) {
  Socket listener(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (listener.descriptor() < 0) return listener;
  set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  const bool listens = bind(listener.descriptor(), address.ai_addr, address.ai_addrlen) == 0 &&
                       listen(listener.descriptor(), SOMAXCONN) == 0;
  return listens ? std::move(listener) : Socket();
}

// If nothing listens on a port in the ephemeral range, the kernel may give that same port to the client,
// which then connects to itself.
bool reaches_itself(const Socket& socket) {
  sockaddr_storage near{};
  sockaddr_storage far{};
  socklen_t size = sizeof near;
  getsockname(socket.descriptor(), reinterpret_cast<sockaddr*>(&near), &size);
  getpeername(socket.descriptor(), reinterpret_cast<sockaddr*>(&far), &size);
  return std::memcmp(&near, &far, size) == 0;
}

}  // namespace

std::string Message::framed() const {
  if (body.size() > kMaxMessageBytes) {
    throw Error("ranks can exchange at most {} bytes over TCP, and this rank tried to send {}.",
                kMaxMessageBytes, body.size());
  }
  std::string frame(1, kind);
  for (const int shift : {24, 16, 8, 0}) frame += static_cast<char>(body.size() >> shift);
  return frame + body;
}

std::string Socket::port() const {
  sockaddr_in6 address{};  // both families keep the port in the same place
  socklen_t size = sizeof address;
  getsockname(descriptor(), reinterpret_cast<sockaddr*>(&address), &size);
  return std::to_string(ntohs(address.sin6_port));
}

void Socket::shut_down() const { shutdown(descriptor(), SHUT_RDWR); }

Socket listen_at(const RendezvousAddress& place) {
  const Addresses any = resolve(nullptr, place.port, resolve(place.address.c_str(), place.port)->ai_family);
  Socket listener = listen_on(*any);
  if (listener.descriptor() < 0) {
    throw Error(
        "rank 0 cannot listen on MASTER_PORT={}: {}. Choose another port, for example with srun "
        "--deepspeed-port.",
        place.port, std::strerror(errno));
  }
  return listener;
}

Socket connect_to(const RendezvousAddress& place, std::chrono::milliseconds timeout) {
  const Addresses addresses = resolve(place.address.c_str(), place.port);
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  int cause = ECONNREFUSED;
  do {
    for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
      Socket attempt(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
      set_option(attempt, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = 5});  // connect() obeys it too
      if (connect(attempt.descriptor(), address->ai_addr, address->ai_addrlen) != 0) {
        cause = errno == EINPROGRESS ? ETIMEDOUT : errno;
      } else if (!reaches_itself(attempt)) {
        return attempt;
      }
    }
    std::this_thread::sleep_for(100ms);
  } while (std::chrono::steady_clock::now() < deadline);
  throw Error(
      "rank 0 has not answered at {}:{} in {:g} s: {}. Check MASTER_ADDR, the firewall, and that its task "
      "runs strain.",
      place.address, place.port, std::chrono::duration<double>(timeout).count(), std::strerror(cause));
}

Socket listen_on_free_port(const std::string& address) {
  const Addresses own = look_up(address, "0", AI_NUMERICHOST);
  Socket listener = own ? listen_on(*own) : Socket();
  if (listener.descriptor() < 0) throw Error("cannot listen on {}: {}.", address, std::strerror(errno));
  return listener;
}

Socket start_connecting(const std::string& address, const std::string& port) {
  const Addresses theirs = look_up(address, port, AI_NUMERICHOST);
  if (!theirs) return Socket();
  Socket attempt(socket(theirs->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const bool started =
      connect(attempt.descriptor(), theirs->ai_addr, theirs->ai_addrlen) == 0 || errno == EINPROGRESS;
  return started ? std::move(attempt) : Socket();
}

void raise_open_file_limit(size_t count) {
  constexpr size_t kFew = 64;
  if (rlimit files{}; count > kFew && getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

std::optional<Connection> accept_from(const Socket& listener) {
  Socket socket(accept4(listener.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
  if (socket.descriptor() >= 0) return Connection(std::move(socket));
  // The client stays in the queue, so without this sleep the caller's poll() loop would spin.
  if (errno == EMFILE || errno == ENFILE) std::this_thread::sleep_for(100ms);
  return std::nullopt;
}

Connection::Connection(Socket socket) : socket_(std::move(socket)) {
  set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket_, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = 60});
}

int Connection::connect_error() const {
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(descriptor(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

void Connection::send(std::string_view frames) const {
  while (!frames.empty()) {
    const ssize_t sent = ::send(descriptor(), frames.data(), frames.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return hang_up();
    if (sent > 0) frames.remove_prefix(sent);
  }
}

bool Connection::receive(size_t max_bytes) {
  std::array<char, 16384> bytes{};
  const ssize_t count = recv(descriptor(), bytes.data(), bytes.size(), 0);
  if (count <= 0) return count < 0 && (errno == EINTR || errno == EAGAIN);
  received_.append(bytes.data(), count);
  return announced_bytes() <= max_bytes;
}

std::optional<Message> Connection::take() {
  const size_t length = announced_bytes();
  if (received_.size() < kHeaderBytes + length) return std::nullopt;
  Message message{static_cast<Message::Kind>(received_[0]), received_.substr(kHeaderBytes, length)};
  received_.erase(0, kHeaderBytes + length);
  return message;
}

size_t Connection::announced_bytes() const {
  if (received_.size() < kHeaderBytes) return 0;
  size_t length = 0;
  for (size_t i = 1; i < kHeaderBytes; ++i) length = length << 8 | static_cast<unsigned char>(received_[i]);
  return length;
}

}  // namespace strain::tcp
