// Lines of text over a stream socket.
#pragma once

#include <poll.h>

#include <chrono>
#include <optional>
#include <string>

#include "posix/descriptor.h"
#include "spank/ending/due_time.h"
#include "spank/step/options.h"

namespace strain::spank {

// Only await_line() blocks. Every failure closes the channel.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  // Lines may be sent before the connection is made.
  static Channel connect_to(const std::string& host, int port);

  // Closed if no caller is waiting.
  static Channel accept(const Descriptor& listener);

  bool is_open() const { return socket_.is_open(); }

  // Poll for this, and then call next_line() until it gives nothing.
  pollfd events() const;

  // A long line is cut short, and control characters become spaces.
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

// Listens for TCP on all addresses, on a free port of the range. The range 0-0 leaves the choice to the
// kernel.
Listener listen_in(const PortRange& range);

// Removes the first word and the space after it, and returns that word.
std::string take_word(std::string& line);

}  // namespace strain::spank
