#include "trainer/selftest/speed.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

namespace strain::selftest {
namespace {

constexpr size_t kMostSlowNamed = 8;

using Rings = std::map<int, std::vector<int>>;

// A ring's links take two rounds, and a third for the one that closes a ring of odd length.
std::vector<Pairing> pair_neighbours(const Rings& rings, size_t rank_count) {
  const Pairing nobody(rank_count, kNoPeer);
  std::vector<Pairing> rounds(3, nobody);
  for (const auto& [key, ring] : rings) {
    const size_t links = ring.size() > 2 ? ring.size() : ring.size() - 1;
    for (size_t i = 0; i < links; ++i) {
      Pairing& round = rounds[i + 1 == ring.size() && i % 2 == 0 ? 2 : i % 2];
      const int rank = ring[i], next = ring[(i + 1) % ring.size()];
      round[rank] = next;
      round[next] = rank;
    }
  }
  std::erase(rounds, nobody);
  return rounds;
}

std::string figure(double value) {
  return fmt::format("{:.{}f}", value, value < 10 ? 2 : value < 100 ? 1 : 0);
}

// If a rank has two slow links, it is blamed and its neighbours are not. The rates must be in ascending
// order.
std::vector<std::string> describe_slow(const std::vector<Rate>& slow, const std::string& unit,
                                       const std::vector<std::string>& names) {
  std::map<int, int> slow_links;
  for (const Rate& rate : slow) {
    if (rate.peer == kNoPeer) continue;
    ++slow_links[rate.rank];
    ++slow_links[rate.peer];
  }
  std::vector<std::string> subjects, lines;
  const auto add = [&](const std::string& subject, const Rate& rate) {
    if (std::ranges::count(subjects, subject) > 0) return;
    subjects.push_back(subject);
    lines.push_back(fmt::format("{}: {} {}", subject, figure(rate.value), unit));
  };
  for (const Rate& rate : slow) {
    if (rate.peer == kNoPeer) {
      add(names[rate.rank], rate);
    } else if (slow_links[rate.rank] == 1 && slow_links[rate.peer] == 1) {
      add(fmt::format("the link between {} and {}", names[rate.rank], names[rate.peer]), rate);
    } else {
      for (const int end : {rate.rank, rate.peer}) {
        if (slow_links[end] > 1) add("both links of " + names[end], rate);
      }
    }
  }
  return lines;
}

}  // namespace

std::vector<Pairing> pairings_within_nodes(const std::vector<int>& nodes) {
  Rings by_node;
  for (int rank = 0; rank < std::ssize(nodes); ++rank) by_node[nodes[rank]].push_back(rank);
  return pair_neighbours(by_node, nodes.size());
}

std::vector<Pairing> pairings_between_nodes(const std::vector<int>& nodes) {
  Rings by_place;
  std::map<int, int> placed;
  for (int rank = 0; rank < std::ssize(nodes); ++rank) by_place[placed[nodes[rank]]++].push_back(rank);
  return pair_neighbours(by_place, nodes.size());
}

SpeedVerdict judge_speed(std::vector<Rate> rates, const std::string& unit,
                         const std::vector<std::string>& names) {
  std::ranges::stable_sort(rates, {}, &Rate::value);
  // With an even count this takes the higher middle value, so that one slow rank out of two is found too.
  const double median = rates[rates.size() / 2].value;
  const std::string usual = fmt::format("{} {}", figure(median), unit);
  if (rates.size() == 1) return {false, usual + ", with no peer to compare"};

  const double lowest = rates.front().value;
  std::erase_if(rates, [&](const Rate& rate) { return rate.value >= kSlowShare * median; });
  if (rates.empty())
    return {false, fmt::format("the median is {}, and the lowest {}", usual, figure(lowest))};

  std::vector<std::string> lines = describe_slow(rates, unit, names);
  if (const size_t count = lines.size(); count > kMostSlowNamed) {
    lines.resize(kMostSlowNamed);
    lines.push_back(fmt::format("and {} more", count - kMostSlowNamed));
  }
  return {true, fmt::format("the median is {}; far below it:\n          {}", usual,
                            fmt::join(lines, "\n          "))};
}

}  // namespace strain::selftest
