// Sends and receives lines of text over a stream socket.
#pragma once

#include <poll.h>

#include <chrono>
#include <optional>
#include <string>

#include "posix/descriptor.h"
#include "spank/base/due_time.h"
#include "spank/step/options.h"

namespace strain::spank {

// Only await_line() blocks. Every failure closes the channel.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  // Starts to connect, without blocking. Lines may be sent before the connection is established.
  static Channel connect_to(const std::string& host, int port);

  // Returns a closed channel if no connection is waiting.
  static Channel accept(const Descriptor& listener);

  bool is_open() const { return socket_.is_open(); }

  // Returns what to pass to poll(). After poll(), call next_line() until it returns nothing.
  pollfd events() const;

  // Truncates a long line, and replaces control characters with spaces.
  void send(const std::string& line);

  std::optional<std::string> next_line();
  std::optional<std::string> await_line(std::chrono::milliseconds timeout);

 private:
  void flush();

  Descriptor socket_;
  std::string unsent_;
  std::string received_;
};

struct Listener {
  Descriptor socket;  // not open if every port is taken
  int port = 0;
};

// Listens for TCP connections on all addresses, on a free port in the range. With the range 0-0 the kernel
// chooses the port.
Listener listen_in(const PortRange& range);

// Removes the first word and the space after it, and returns that word.
std::string take_word(std::string& line);

}  // namespace strain::spank
