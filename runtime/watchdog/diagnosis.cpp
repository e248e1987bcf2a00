#include "runtime/watchdog/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace strain {
namespace {

constexpr size_t kMaxHostsNamed = 8;
constexpr const char* kHowToWaitLonger = "If nothing is wrong, raise --ddp_timeout.";

double seconds(std::chrono::milliseconds time) { return std::chrono::duration<double>(time).count(); }

// Returns text such as "0-1,5".
std::string format_ranges(const std::vector<int>& ranks) {
  std::string text;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ",", ranks[first]);
    if (last > first) text += fmt::format("-{}", ranks[last]);
  }
  return text;
}

bool has_joined(const Overdue& overdue, const PolledRank& rank) {
  return rank.status && rank.status->joined[overdue.kind] >= overdue.number;
}

// Returns a sort key and the reason why a rank has not joined. Ranks that do not answer sort first, since
// they may be what holds up the others.
std::pair<int, std::string> reason_for(const PolledRank& rank) {
  if (rank.ended) return {0, "ended"};
  if (!rank.status) return {1, "no answer: stopped, frozen or cut off"};
  if (rank.status->waits_in.empty()) return {2, "running, but has not joined it"};
  return {3, fmt::format("waiting in {}", rank.status->waits_in)};
}

}  // namespace

std::string name_ranks(const std::vector<RankOnHost>& ranks) {
  std::vector<std::string> hosts;
  std::map<std::string, std::vector<int>> by_host;
  for (const auto& [rank, host] : ranks) {
    if (by_host[host].empty()) hosts.push_back(host);
    by_host[host].push_back(rank);
  }
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  size_t left = ranks.size();
  for (size_t i = 0; i < std::min(hosts.size(), kMaxHostsNamed); ++i) {
    if (i > 0) text += i + 1 == hosts.size() ? " and " : ", ";
    text += format_ranges(by_host[hosts[i]]) + (hosts[i].empty() ? "" : " on " + hosts[i]);
    left -= by_host[hosts[i]].size();
  }
  return left == 0 ? text : fmt::format("{} and {} more", text, left);
}

std::string describe_missing_ranks(const std::vector<RankOnHost>& absent, std::chrono::milliseconds waited) {
  return fmt::format(
      "the rendezvous has waited {:g} s for {}. Look for a task that ended early or did not run strain. "
      "{}",
      seconds(waited), absent.empty() ? "a rank that has not arrived" : name_ranks(absent), kHowToWaitLonger);
}

std::string describe_death(const std::string& name) {
  return name + " has died: it was killed, crashed or ran out of memory.";
}

std::string describe_stall(const Operation& operation, std::chrono::milliseconds waited) {
  return fmt::format("{} has made no progress for {:g} s. {} {}", operation.name, seconds(waited),
                     operation.advice, kHowToWaitLonger);
}

std::optional<std::chrono::milliseconds> since_anyone_was_busy(const std::vector<PolledRank>& ranks) {
  auto least = std::chrono::milliseconds::max();
  for (const PolledRank& rank : ranks) {
    if (!rank.status) return std::nullopt;
    least = std::min(least, rank.status->since_busy);
  }
  return least;
}

int64_t first_unfinished(OperationKind kind, int64_t oldest, int64_t latest,
                         const std::vector<PolledRank>& ranks) {
  int64_t first = oldest;
  for (const PolledRank& rank : ranks) {
    if (rank.status && rank.status->waits_in.empty() && rank.status->joined[kind] < latest)
      first = std::max(first, rank.status->joined[kind] + 1);
  }
  return first;
}

bool all_have_joined(const Overdue& overdue, const std::vector<PolledRank>& ranks) {
  return std::ranges::all_of(ranks, [&](const PolledRank& rank) { return has_joined(overdue, rank); });
}

std::string describe_hang(const Overdue& overdue, const std::vector<PolledRank>& ranks) {
  const std::string start =
      fmt::format("{} has waited {:g} s", overdue.operation.name, seconds(overdue.waited));
  if (all_have_joined(overdue, ranks)) {
    return fmt::format("{}{}. {} {}", start,
                       ranks.empty() ? " for the other ranks" : ", though every rank has joined it",
                       overdue.operation.advice, kHowToWaitLonger);
  }
  std::map<std::pair<int, std::string>, std::vector<RankOnHost>> by_reason;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (!has_joined(overdue, ranks[rank]))
      by_reason[reason_for(ranks[rank])].push_back({rank, ranks[rank].host});
  }
  std::string who;
  for (const auto& [reason, group] : by_reason) {
    who += fmt::format("{} for {} ({})", who.empty() ? "" : ", and", name_ranks(group), reason.second);
  }
  return fmt::format("{}{}. {}", start, who, kHowToWaitLonger);
}

}  // namespace strain
