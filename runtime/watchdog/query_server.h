#pragma once

#include <functional>
#include <list>
#include <thread>

#include "runtime/watchdog/query.h"

namespace strain {

// Runs a thread that answers the other ranks' queries. It drops any client that lacks the endpoint's secret.
class QueryServer {
 public:
  // The handlers run on the server's thread, so they must not block.
  struct Handlers {
    std::function<std::string(const tcp::Message& query)> answer;
    // This is called when a client that began with kLink disconnects. `name` is the body of that message, and
    // `goodbye` is the body of the client's kGoodbye, if it sent one.
    std::function<void(const std::string& name, const std::optional<std::string>& goodbye)> link_closed;
  };

  // Listens on a free port of `address`. Throws if it cannot.
  QueryServer(std::string host, std::string address, Handlers handlers);
  ~QueryServer();

  const Endpoint& endpoint() const { return endpoint_; }

 private:
  struct Client {
    tcp::Connection connection;
    std::optional<std::string> link_name;
    std::optional<std::string> goodbye;
  };

  void serve(const std::stop_token& stop);
  // Handles what the client has sent. Returns false if its connection must be closed.
  bool serve_client(Client& client) const;

  Handlers handlers_;
  tcp::Socket listener_;
  Endpoint endpoint_;
  std::list<Client> clients_;  // oldest first
  std::jthread thread_{[this](const std::stop_token& stop) { serve(stop); }};
};

}  // namespace strain
