#pragma once

#include <functional>
#include <list>
#include <thread>

#include "runtime/watch/roll_call.h"

namespace strain {

// A thread that answers the other ranks' calls, and sleeps while there are none.
class Switchboard {
 public:
  // Neither may block.
  struct Handlers {
    std::function<std::string(const tcp::Message& question)> answer;
    // A caller that opened with kLink has gone. `name` is that message's body, and `farewell` that of its
    // kFarewell, if it sent one.
    std::function<void(const std::string& name, const std::optional<std::string>& farewell)> parted;
  };

  // Listens on a free port of `address`. Throws if it cannot.
  Switchboard(std::string host, std::string address, Handlers handlers);
  ~Switchboard();

  const Card& card() const { return card_; }

 private:
  struct Caller {
    tcp::Connection connection;
    std::optional<std::string> link_name;
    std::optional<std::string> farewell;
  };

  void serve(const std::stop_token& stop);
  // False if the caller is to be dropped.
  bool hear(Caller& caller) const;

  Handlers handlers_;
  tcp::Socket listener_;
  Card card_;
  std::list<Caller> callers_;  // oldest first
  std::jthread thread_{[this](const std::stop_token& stop) { serve(stop); }};
};

}  // namespace strain
