#include "spank/ending/channel.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <memory>
#include <random>

namespace strain::spank {
namespace {

constexpr size_t kLongestLine = 2000;
constexpr int kStreamType = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

void set_socket_option(const Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

// Keep-alive is needed because a connection may be idle for weeks, and firewalls drop idle connections.
Descriptor with_tcp_options(Descriptor socket) {
  set_socket_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_socket_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_socket_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 120);
  return socket;
}

Listener listen_on_port(int port) {
  for (const int family : {AF_INET6, AF_INET}) {
    Descriptor listener(socket(family, kStreamType, 0));
    set_socket_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (family == AF_INET6) set_socket_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    // sockaddr_in and sockaddr_in6 store the port at the same offset, and in both an all-zero address means
    // "any".
    sockaddr_in6 address{.sin6_family = static_cast<sa_family_t>(family), .sin6_port = htons(port)};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(listener.get(), generic, size) == 0 && listen(listener.get(), SOMAXCONN) == 0 &&
        getsockname(listener.get(), generic, &size) == 0) {
      return {std::move(listener), ntohs(address.sin6_port)};
    }
  }
  return {};
}

}  // namespace

Channel Channel::connect_to(const std::string& host, int port) {
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  Descriptor peer = with_tcp_options(Descriptor(socket(found->ai_family, kStreamType, 0)));
  if (connect(peer.get(), found->ai_addr, found->ai_addrlen) != 0 && errno != EINPROGRESS) return {};
  return Channel(std::move(peer));
}

Channel Channel::accept(const Descriptor& listener) {
  Descriptor peer(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  // When we are out of descriptors the connection stays queued, so without a pause the caller's poll() loop
  // would spin.
  if (!peer.is_open() && (errno == EMFILE || errno == ENFILE)) usleep(100'000);
  return Channel(with_tcp_options(std::move(peer)));
}

pollfd Channel::events() const {
  return {.fd = socket_.get(), .events = static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT)};
}

void Channel::send(const std::string& line) {
  for (const unsigned char c : line.substr(0, kLongestLine)) unsent_ += c < ' ' ? ' ' : static_cast<char>(c);
  unsent_ += '\n';
  flush();
}

// A failed send does not close the channel, so that lines that have already arrived can still be read.
// Reading then finds that the connection has ended.
void Channel::flush() {
  if (unsent_.empty()) return;
  const ssize_t sent = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent >= 0) unsent_.erase(0, sent);
  if (sent < 0 && errno != EAGAIN) unsent_.clear();
}

std::optional<std::string> Channel::next_line() {
  flush();
  while (received_.find('\n') == std::string::npos) {
    std::array<char, 1024> bytes{};
    const ssize_t size = recv(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) return std::nullopt;
    if (size <= 0 || received_.size() > kLongestLine) {
      *this = Channel();
      return std::nullopt;
    }
    received_.append(bytes.data(), size);
  }
  std::string line = received_.substr(0, received_.find('\n'));
  received_.erase(0, line.size() + 1);
  return line;
}

std::optional<std::string> Channel::await_line(std::chrono::milliseconds timeout) {
  const auto deadline = Clock::now() + timeout;
  while (true) {
    if (auto line = next_line()) return line;
    pollfd wanted = events();
    if (!is_open() || poll(&wanted, 1, milliseconds_until(deadline)) == 0) return std::nullopt;
  }
}

Listener listen_in(const PortRange& range) {
  const int size = range.last - range.first + 1;
  const int start = static_cast<int>(std::random_device()() % size);
  for (int offset = 0; offset < size; ++offset) {
    Listener listener = listen_on_port(range.first + (start + offset) % size);
    if (listener.socket.is_open()) return listener;
  }
  return {};
}

std::string take_word(std::string& line) {
  std::string word = line.substr(0, line.find(' '));
  line.erase(0, word.size() + 1);
  return word;
}

}  // namespace strain::spank
