// Sends a query from one rank to the QueryServers of others. Each query has a new TCP connection, so it gets
// through even when PMIx, MPI or NCCL is stuck.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "runtime/tcp/connection.h"

namespace strain {

// Says where a rank's QueryServer listens.
struct Endpoint {
  std::string host;     // the host name, for messages
  std::string address;  // a numeric IP address
  std::string port;
  std::string secret;  // known only to the job's ranks, so that nobody else can end the job

  std::string encoded() const;
  // If the text is in another version of the format, the result has no address, and queries to it get no
  // answer.
  static Endpoint decode(const std::string& text);
};

struct QueryReply {
  std::optional<std::string> answer;
  bool ended = false;                         // whether the connection was refused or closed
  std::optional<tcp::Connection> connection;  // still open, if there is an answer
};

// Sends the query to all endpoints at once, and returns their replies in the same order. It waits until all
// have answered or failed, but no longer than `timeout`.
std::vector<QueryReply> query_ranks(const std::vector<Endpoint>& endpoints, const tcp::Message& query,
                                    std::chrono::milliseconds timeout);

}  // namespace strain
