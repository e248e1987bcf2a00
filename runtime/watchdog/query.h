// Questions from one rank to others, each over a connection of its own, so that they get through whatever
// else is stuck.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "runtime/tcp/connection.h"

namespace strain {

// How to call a rank.
struct Endpoint {
  std::string host;     // for people
  std::string address;  // numeric
  std::string port;
  std::string secret;  // known only to the job's ranks, so that nobody else can end it

  std::string encoded() const;
  // A card in another version of the format has no address, and calls to it go unanswered.
  static Endpoint decode(const std::string& text);
};

struct QueryReply {
  std::optional<std::string> answer;
  bool ended = false;                         // its host answered that nothing listens there
  std::optional<tcp::Connection> connection;  // still open, if there is an answer
};

// Asks all at once. Returns when all have answered or `timeout` has run out.
std::vector<QueryReply> query_ranks(const std::vector<Endpoint>& endpoints, const tcp::Message& query,
                                    std::chrono::milliseconds timeout);

}  // namespace strain
