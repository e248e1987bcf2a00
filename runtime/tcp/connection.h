#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "posix/descriptor.h"
#include "runtime/launcher.h"

namespace strain::tcp {

inline constexpr size_t kMaxMessageBytes = 1 << 20;

struct Message {
  enum Kind : char {
    // See admission.h.
    kHello = 'h',
    kChallenge = 'n',
    kProof = 'p',

    kValue = 'v',         // a rank's part of an exchange; the hub answers with everyone's
    kError = 'f',         // from the hub: why no exchange can succeed
    kAbort = 'a',         // to the hub, and from it to all; or straight to a rank
    kMissingRanks = 'w',  // to the hub: which ranks have not given their part; it answers with their numbers

    // From rank to rank, for the watch. A kValue answers each but the last.
    kStatusQuery = 'i',
    kClaim = 'c',
    kLink = 'l',
    kGoodbye = 'z',
  };

  Kind kind;
  std::string body;

  // The kind, the body's length in four bytes, and the body. Throws past kMostMessageBytes.
  std::string framed() const;
};

class Socket {
 public:
  explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}

  int descriptor() const { return descriptor_.get(); }
  std::string port() const;

  // Also wakes a thread that waits on it.
  void shut_down() const;

 private:
  Descriptor descriptor_;
};

// On all of this host's addresses, since its own name may resolve to a loopback one. Accepting does not
// block.
Socket listen_at(const RendezvousAddress& place);

// Tries again and again, since the listener may start later.
Socket connect_to(const RendezvousAddress& place, std::chrono::milliseconds timeout);

// These two take numeric addresses. Accepting does not block.
Socket listen_on_free_port(const std::string& address);

// Does not wait: poll for POLLOUT, and ask Connection::connect_error(). Without a descriptor if it has failed
// already, for want of a route, say.
Socket start_connecting(const std::string& address, const std::string& port);

// Raises the limit on open files, usually 1024, if this many more may not fit.
void raise_open_file_limit(size_t count);

class Connection {
 public:
  explicit Connection(Socket socket);

  int descriptor() const { return socket_.descriptor(); }

  // An errno, or 0.
  int connect_error() const;

  // A failure ends the connection, and so shows in receive().
  void send(std::string_view frames) const;

  // Blocks until some bytes come. False once the connection has ended, or the next message announces more
  // than `most_bytes`.
  bool receive(size_t max_bytes);

  // The next message, if all of it has been received.
  std::optional<Message> take();

  // Also wakes a thread that is in receive().
  void hang_up() const { socket_.shut_down(); }

 private:
  size_t announced_bytes() const;

  Socket socket_;
  std::string received_;
};

// For a listener that poll() has found ready. Nothing if the caller has gone, or no descriptor is left.
std::optional<Connection> accept_from(const Socket& listener);

}  // namespace strain::tcp
