#include "trainer/selftest/speed.h"

#include <algorithm>
#include <functional>
#include <random>
#include <set>

#include "tests/support/catch.h"

namespace strain::selftest {
namespace {

using test::has;

std::vector<std::string> numbered_ranks() {
  std::vector<std::string> names(64);
  for (size_t rank = 0; rank < names.size(); ++rank) names[rank] = "<" + std::to_string(rank) + ">";
  return names;
}

SpeedVerdict verdict_on_ranks(const std::vector<double>& values) {
  std::vector<Rate> rates(values.size());
  for (size_t rank = 0; rank < values.size(); ++rank) rates[rank] = {values[rank], static_cast<int>(rank)};
  return judge_speed(rates, "GB/s", numbered_ranks());
}

using Link = std::pair<int, int>;

std::multiset<Link> links_of(const std::vector<Pairing>& rounds) {
  std::multiset<Link> links;
  for (const Pairing& peers : rounds) {
    for (int rank = 0; rank < std::ssize(peers); ++rank) {
      if (peers[rank] == kNoPeer) continue;
      REQUIRE((peers[rank] != rank && peers.at(peers[rank]) == rank));
      if (rank < peers[rank]) links.emplace(rank, peers[rank]);
    }
  }
  return links;
}

// Five nodes have two ranks each.
SpeedVerdict verdict_on_links(const std::function<bool(int, int)>& is_slow) {
  std::vector<Rate> rates;
  for (const auto& [rank, peer] : links_of(pairings_between_nodes({0, 0, 1, 1, 2, 2, 3, 3, 4, 4})))
    rates.push_back({is_slow(rank, peer) ? 3.0 : 24.0, rank, peer});
  return judge_speed(rates, "GB/s", numbered_ranks());
}

TEST_CASE("the self-test names the ranks that are far slower than the median, and no others") {
  CHECK_FALSE(verdict_on_ranks({7}).slow);
  CHECK(verdict_on_ranks({100, 55, 110, 900, 98}).detail == "the median is 100 GB/s, and the lowest 55.0");
  const SpeedVerdict one = verdict_on_ranks({100, 104, 31, 60, 101});
  CHECK(one.slow);
  CHECK_THAT(one.detail, has("the median is 100 GB/s") && has("<2>: 31.0 GB/s") && !has("<3>"));
  CHECK_THAT(verdict_on_ranks({100, 20}).detail, has("<1>: 20.0 GB/s") && !has("<0>"));

  std::vector<double> many(30, 100);
  std::fill_n(many.begin(), 11, 20);
  many[10] = 1;
  CHECK_THAT(verdict_on_ranks(many).detail, has("<10>: 1.00 GB/s") && has("and 3 more"));
}

TEST_CASE("the self-test tells a slow link from a rank whose links are all slow") {
  CHECK_FALSE(verdict_on_links([](int, int) { return false; }).slow);
  CHECK_THAT(verdict_on_links([](int rank, int peer) { return rank == 2 && peer == 4; }).detail,
             has("the link between <2> and <4>: 3.00 GB/s") && !has("both"));
  CHECK(verdict_on_links([](int rank, int peer) { return rank == 5 || peer == 5; }).detail ==
        "the median is 24.0 GB/s; far below it:\n          both links of <5>: 3.00 GB/s");
}

TEST_CASE("the self-test times rings of links, one link of a rank at a time") {
  CHECK(pairings_within_nodes({0, 1}).empty());
  CHECK(pairings_between_nodes({0, 0}).empty());
  CHECK(links_of(pairings_within_nodes({0, 1, 0, 1, 0})) ==
        std::multiset<Link>{{0, 2}, {2, 4}, {0, 4}, {1, 3}});
  CHECK(links_of(pairings_between_nodes({0, 1, 0, 1, 0})) == std::multiset<Link>{{0, 1}, {2, 3}});

  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    std::vector<int> nodes(1 + random() % 20);
    std::ranges::generate(nodes, [&] { return random() % 4; });
    CAPTURE(nodes);
    std::vector<int64_t> links(nodes.size());
    for (const auto& [rank, peer] : links_of(pairings_within_nodes(nodes))) {
      CHECK(nodes[rank] == nodes[peer]);
      ++links[rank];
      ++links[peer];
    }
    for (size_t rank = 0; rank < nodes.size(); ++rank)
      CHECK(links[rank] == std::min<int64_t>(2, std::ranges::count(nodes, nodes[rank]) - 1));
    for (const auto& [rank, peer] : links_of(pairings_between_nodes(nodes)))
      CHECK(nodes[rank] != nodes[peer]);
  }
}

}  // namespace
}  // namespace strain::selftest
