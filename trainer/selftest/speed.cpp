#include "trainer/selftest/speed.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace strain::selftest {
namespace {

constexpr size_t kMostCulpritsNamed = 8;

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

// A rank with two slow links is at fault itself, and its neighbours are not. The rates ascend.
std::vector<std::string> name_culprits(const std::vector<Rate>& slow, const std::string& unit,
                                       const std::vector<std::string>& names) {
  std::map<int, int> slow_links;
  for (const Rate& rate : slow) {
    if (rate.peer == kNoPeer) continue;
    ++slow_links[rate.rank];
    ++slow_links[rate.peer];
  }
  std::vector<std::string> subjects, culprits;
  const auto add = [&](const std::string& subject, const Rate& rate) {
    if (std::ranges::count(subjects, subject) > 0) return;
    subjects.push_back(subject);
    culprits.push_back(fmt::format("{}: {} {}", subject, figure(rate.value), unit));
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
  return culprits;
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
  // Of two middle values this is the higher, so one slow rank of two is found as well.
  const double median = rates[rates.size() / 2].value;
  const std::string usual = fmt::format("{} {}", figure(median), unit);
  if (rates.size() == 1) return {false, usual + ", with no peer to compare"};

  const double lowest = rates.front().value;
  std::erase_if(rates, [&](const Rate& rate) { return rate.value >= kSlowShare * median; });
  if (rates.empty())
    return {false, fmt::format("the median is {}, and the lowest {}", usual, figure(lowest))};

  std::vector<std::string> culprits = name_culprits(rates, unit, names);
  if (const size_t count = culprits.size(); count > kMostCulpritsNamed) {
    culprits.resize(kMostCulpritsNamed);
    culprits.push_back(fmt::format("and {} more", count - kMostCulpritsNamed));
  }
  return {true, fmt::format("the median is {}; far below it:\n          {}", usual,
                            fmt::join(culprits, "\n          "))};
}

}  // namespace strain::selftest
