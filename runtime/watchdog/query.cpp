#include "runtime/watchdog/query.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <sstream>

namespace strain {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kEndpointVersion = 2;
constexpr size_t kMaxReplyBytes = 256;

// Takes the next step of a query whose socket is ready. Returns the poll() events to wait for next, or 0 if
// the query is over.
short advance(QueryReply& reply, tcp::Connection& connection, short awaited, const tcp::Message& query) {
  if (awaited == POLLOUT) {
    const int error = connection.connect_error();
    reply.ended = error == ECONNREFUSED;
    if (error != 0) return 0;
    connection.send(query.framed());
    return POLLIN;
  }
  if (!connection.receive(kMaxReplyBytes)) {
    reply.ended = true;
    return 0;
  }
  if (const auto message = connection.take()) reply.answer = message->body;
  return reply.answer ? 0 : POLLIN;
}

}  // namespace

std::string Endpoint::encoded() const {
  return fmt::format("{} {} {} {} {}", kEndpointVersion, address, port, secret, host);
}

Endpoint Endpoint::decode(const std::string& text) {
  Endpoint endpoint;
  int version = 0;
  std::istringstream words(text);
  if (words >> version && version == kEndpointVersion)
    words >> endpoint.address >> endpoint.port >> endpoint.secret >> endpoint.host;
  return endpoint;
}

std::vector<QueryReply> query_ranks(const std::vector<Endpoint>& endpoints, const tcp::Message& query,
                                    std::chrono::milliseconds timeout) {
  tcp::raise_open_file_limit(endpoints.size());
  std::vector<QueryReply> replies(endpoints.size());
  std::vector<tcp::Connection> connections;
  std::vector<pollfd> open;  // poll() ignores the entries whose descriptor is -1
  for (const Endpoint& endpoint : endpoints) {
    connections.emplace_back(tcp::start_connecting(endpoint.address, endpoint.port));
    open.push_back({connections.back().descriptor(), POLLOUT});
  }
  // Time is counted in short polls, so that the time for which Slurm suspends the job does not count.
  constexpr std::chrono::milliseconds kSlice(100);
  for (Clock::duration waited{};
       waited < timeout && std::ranges::any_of(open, [](const pollfd& one) { return one.fd >= 0; });) {
    const auto start = Clock::now();
    const int ready = poll(open.data(), open.size(), kSlice.count());
    waited += std::min<Clock::duration>(Clock::now() - start, 2 * kSlice);
    for (size_t i = 0; ready > 0 && i < open.size(); ++i) {
      if (open[i].revents == 0) continue;
      open[i].events =
          advance(replies[i], connections[i], open[i].events, {query.kind, endpoints[i].secret + query.body});
      if (open[i].events == 0) open[i].fd = -1;
      if (replies[i].answer) replies[i].connection = std::move(connections[i]);
    }
  }
  return replies;
}

}  // namespace strain
