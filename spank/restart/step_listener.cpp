#include "spank/restart/step_listener.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

#include "spank/ending/reports.h"

namespace strain::spank {
namespace {

constexpr size_t kMostStrangers = 512;

// Sends a keep-alive packet every second. The count is the largest that the kernel allows, so that the
// connection outlasts a short outage.
void ping_every_second(const Channel& channel) {
  for (const auto& [option, value] : {std::pair(TCP_KEEPIDLE, 1), {TCP_KEEPINTVL, 1}, {TCP_KEEPCNT, 127}})
    setsockopt(channel.events().fd, IPPROTO_TCP, option, &value, sizeof value);
}

int unanswered_pings(const Channel& channel) {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(channel.events().fd, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info.tcpi_probes;
}

}  // namespace

StepListener::StepListener(const PortRange& ports)
    : listener_(listen_in(ports)), token_(Secrets::generate().node_token) {
  if (!listener_.socket.is_open())
    throw Refusal("SrunPortRange has no free port for the nodes to report to; wait for other steps to end");
}

void StepListener::wait(pollfd other, std::chrono::milliseconds timeout) {
  std::vector<pollfd> events{other, {listener_.socket.get(), POLLIN}};
  for (const Link& link : links_) events.push_back(link.channel.events());
  poll(events.data(), events.size(), static_cast<int>(timeout.count()));
  if (events[1].revents != 0) accept_links();
  // The links that were just accepted come last, and may already have lines.
  size_t index = 2;
  for (auto link = links_.begin(); link != links_.end(); ++index) {
    const bool stays = (index < events.size() && events[index].revents == 0) || read_lines(*link);
    if (!stays && !link->node.empty() && !link->left) broken_.insert(link->node);
    link = stays ? std::next(link) : links_.erase(link);
  }
  while (links_.size() > greeted_count_ + kMostStrangers)
    links_.erase(std::ranges::find(links_, false, &Link::greeted));
}

void StepListener::accept_links() {
  for (size_t count = 0; count < kMostStrangers; ++count) {
    Channel channel = Channel::accept(listener_.socket);
    if (!channel.is_open()) return;
    ping_every_second(channel);
    links_.push_back({std::move(channel)});
  }
}

bool StepListener::read_lines(Link& link) {
  while (auto line = link.channel.next_line()) {
    if (link.greeted) {
      link.left = link.left || *line == report::kLeave;
      reports_.note(link.node, *line, Clock::now());
      continue;
    }
    if (!matches_secret(take_word(*line), token_)) return false;
    link.greeted = true;
    ++greeted_count_;
    link.node = reports_.greet(*line, Clock::now());
  }
  return link.channel.is_open();
}

std::map<std::string, LinkState> StepListener::link_states() const {
  std::map<std::string, LinkState> states;
  for (const auto& [node, host] : reports_.hosts())
    states[node] = is_broken(node) ? LinkState::kBroken : LinkState::kLeft;
  for (const Link& link : links_) {
    if (link.node.empty() || link.left) continue;
    const bool silent = unanswered_pings(link.channel) >= kSilenceSeconds;
    states[link.node] = std::max(states[link.node], silent ? LinkState::kSilent : LinkState::kOpen);
  }
  return states;
}

void StepListener::end_tasks() {
  for (Link& link : links_) {
    if (!link.node.empty()) link.channel.send(report::kEnd);
  }
}

}  // namespace strain::spank
