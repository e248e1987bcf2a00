#include "runtime/watch/roll_call.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <sstream>

namespace strain {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kCardVersion = 1;
constexpr size_t kMostAnswerBytes = 256;

// Takes a call whose socket is ready one step on. Returns the events to wait for next, or 0 at its end.
short advance(Reply& reply, tcp::Connection& connection, short awaited, const tcp::Message& question) {
  if (awaited == POLLOUT) {
    const int error = connection.connect_error();
    reply.ended = error == ECONNREFUSED;
    if (error != 0) return 0;
    connection.send(question.framed());
    return POLLIN;
  }
  if (!connection.receive(kMostAnswerBytes)) {
    reply.ended = true;
    return 0;
  }
  if (const auto message = connection.take()) reply.answer = message->body;
  return reply.answer ? 0 : POLLIN;
}

}  // namespace

std::string Card::encoded() const {
  return fmt::format("{} {} {} {} {}", kCardVersion, address, port, secret, host);
}

Card Card::decode(const std::string& text) {
  Card card;
  int version = 0;
  std::istringstream words(text);
  if (words >> version && version == kCardVersion)
    words >> card.address >> card.port >> card.secret >> card.host;
  return card;
}

std::vector<Reply> call(const std::vector<Card>& cards, const tcp::Message& question,
                        std::chrono::milliseconds patience) {
  tcp::make_room_for_sockets(cards.size());
  std::vector<Reply> replies(cards.size());
  std::vector<tcp::Connection> connections;
  std::vector<pollfd> open;  // poll() passes over those that are -1
  for (const Card& card : cards) {
    connections.emplace_back(tcp::start_dialling(card.address, card.port));
    open.push_back({connections.back().descriptor(), POLLOUT});
  }
  // Time is counted in short polls, so that a job that Slurm suspends meanwhile has not used it up.
  constexpr std::chrono::milliseconds kSlice(100);
  for (Clock::duration waited{};
       waited < patience && std::ranges::any_of(open, [](const pollfd& one) { return one.fd >= 0; });) {
    const auto start = Clock::now();
    const int ready = poll(open.data(), open.size(), kSlice.count());
    waited += std::min<Clock::duration>(Clock::now() - start, 2 * kSlice);
    for (size_t i = 0; ready > 0 && i < open.size(); ++i) {
      if (open[i].revents == 0) continue;
      open[i].events = advance(replies[i], connections[i], open[i].events,
                               {question.kind, cards[i].secret + question.body});
      if (open[i].events == 0) open[i].fd = -1;
      if (replies[i].answer) replies[i].connection = std::move(connections[i]);
    }
  }
  return replies;
}

}  // namespace strain
