#pragma once

#include <functional>
#include <list>
#include <thread>

#include "runtime/watchdog/query.h"

namespace strain {

// A thread that answers the other ranks' calls, and sleeps while there are none.
class QueryServer {
 public:
  // Neither may block.
  struct Handlers {
    std::function<std::string(const tcp::Message& query)> answer;
    // A caller that opened with kLink has gone. `name` is that message's body, and `farewell` that of its
    // kFarewell, if it sent one.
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
  // False if the caller is to be dropped.
  bool serve_client(Client& client) const;

  Handlers handlers_;
  tcp::Socket listener_;
  Endpoint endpoint_;
  std::list<Client> clients_;  // oldest first
  std::jthread thread_{[this](const std::stop_token& stop) { serve(stop); }};
};

}  // namespace strain
