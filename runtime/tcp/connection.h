// Provides TCP sockets and framed messages, for the rendezvous without PMIx and for the watchdog.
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
    // handshake.h describes these.
    kHello = 'h',
    kChallenge = 'n',
    kProof = 'p',

    kValue = 'v',         // a rank's part of an exchange; the server answers with all the parts
    kError = 'f',         // from the server: why no exchange can succeed
    kAbort = 'a',         // ends the receiver; the server passes it on to all ranks
    kMissingRanks = 'w',  // asks the server which ranks have not sent their part, and carries its answer

    // The watchdogs send these from rank to rank. Each but kGoodbye is answered with a kValue.
    kStatusQuery = 'i',
    kClaim = 'c',
    kLink = 'l',
    kGoodbye = 'z',
  };

  Kind kind;
  std::string body;

  // Returns the bytes to send: the kind, the body's length in four bytes, and the body. Throws if the body is
  // longer than kMaxMessageBytes.
  std::string framed() const;
};

class Socket {
 public:
  explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}

  int descriptor() const { return descriptor_.get(); }
  std::string port() const;

  // Ends all traffic on the socket, and wakes any thread that waits on it.
  void shut_down() const;

 private:
  Descriptor descriptor_;
};

// Listens on all of this host's addresses, since its own name may resolve to a loopback address. The socket
// is non-blocking.
Socket listen_at(const RendezvousAddress& place);

// Connects to the server. It retries until the timeout, since the server may start later than this rank.
Socket connect_to(const RendezvousAddress& place, std::chrono::milliseconds timeout);

// Listens on a port that the kernel chooses. The address must be numeric. The socket is non-blocking.
Socket listen_on_free_port(const std::string& address);

// Starts to connect to a numeric address, and returns at once. Poll for POLLOUT, and then call
// Connection::connect_error(). The socket has no descriptor if the attempt has already failed, for example
// because there is no route.
Socket start_connecting(const std::string& address, const std::string& port);

// Raises the limit on open files, which is usually 1024, if `count` more sockets may not fit under it.
void raise_open_file_limit(size_t count);

class Connection {
 public:
  explicit Connection(Socket socket);

  int descriptor() const { return socket_.descriptor(); }

  // Returns the errno value of a failed connect, or 0.
  int connect_error() const;

  // If sending fails, the connection is shut down, and the next receive() reports that.
  void send(std::string_view frames) const;

  // Blocks until some bytes arrive. Returns false if the connection has ended, or if the next message is
  // longer than `max_bytes`.
  bool receive(size_t max_bytes);

  // Returns the next message, if all of it has been received.
  std::optional<Message> take();

  // Ends the connection, and wakes any thread that is in receive().
  void hang_up() const { socket_.shut_down(); }

 private:
  size_t announced_bytes() const;

  Socket socket_;
  std::string received_;
};

// Accepts a connection from a listener that poll() has found ready. Returns nothing if the client has gone,
// or if the process has no descriptor left.
std::optional<Connection> accept_from(const Socket& listener);

}  // namespace strain::tcp
