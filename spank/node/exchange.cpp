#include "spank/node/exchange.h"

#include <chrono>
#include <map>

#include "spank/base/local_socket.h"

namespace strain::spank {
namespace {

// A message consists of lines of the form "LOCAL_RANK:TEXT".
using LinesByRank = std::map<int, std::string>;
using Deadline = std::chrono::steady_clock::time_point;

bool has_passed(Deadline deadline) { return std::chrono::steady_clock::now() >= deadline; }

void send_lines(const Descriptor& connection, const LinesByRank& lines) {
  std::string message;
  for (const auto& [rank, text] : lines) message += std::to_string(rank) + ":" + text + "\n";
  send(connection.get(), message.data(), message.size(), MSG_NOSIGNAL);
  shutdown(connection.get(), SHUT_WR);
}

void receive_lines(const Descriptor& connection, int tasks, LinesByRank& lines) {
  const std::string message = connection.read_to_end().value_or("");
  if (!message.ends_with('\n')) return;
  for (const std::string& line : split(message, "\n")) {
    const size_t colon = line.find(':');
    if (const auto rank = to_number(line.substr(0, colon), 0, tasks - 1))
      lines[*rank] = line.substr(colon + 1);
  }
}

// The task that bound the socket runs this. It collects every task's line, and sends all the lines back to
// each task.
void collect_and_answer(Descriptor listener, int tasks, int seconds, Deadline deadline, LinesByRank& lines) {
  std::vector<Descriptor> peers;
  limit_wait(listener, SO_RCVTIMEO, 1);
  while (std::ssize(lines) < tasks && !has_passed(deadline)) {
    Descriptor peer(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!is_own_user(peer)) continue;
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) limit_wait(peer, option, seconds);
    receive_lines(peer, tasks, lines);
    peers.push_back(std::move(peer));
  }
  // The socket's name must be released before any task continues, since that task may start another exchange.
  listener = Descriptor();
  for (const Descriptor& peer : peers) send_lines(peer, lines);
}

}  // namespace

std::optional<Words> exchange_on_node(const std::string& name, int local_rank, int tasks,
                                      const std::string& line, int seconds) {
  const sockaddr_un address = abstract_address("strain exchange 1", name);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  const Deadline deadline = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  LinesByRank lines{{local_rank, line}};
  // Both bind() and connect() fail if the first task has bound the socket but is not listening yet, so we
  // retry.
  for (; !has_passed(deadline); usleep(1000)) {
    Descriptor own(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (bind(own.get(), generic, sizeof address) == 0 && listen(own.get(), SOMAXCONN) == 0) {
      collect_and_answer(std::move(own), tasks, seconds, deadline, lines);
      break;
    }
    // The other tasks wait longer than the first one, so that all tasks get the same result.
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) limit_wait(own, option, 2 * seconds);
    if (connect(own.get(), generic, sizeof address) != 0) continue;
    if (is_own_user(own)) {
      send_lines(own, lines);
      receive_lines(own, tasks, lines);
    }
    break;
  }
  if (std::ssize(lines) < tasks) return std::nullopt;
  Words all;
  for (auto& [rank, text] : lines) all.push_back(std::move(text));
  return all;
}

}  // namespace strain::spank
