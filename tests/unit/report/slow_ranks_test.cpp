#include "trainer/report/slow_ranks.h"

#include <cmath>
#include <functional>
#include <random>

#include "tests/support/catch.h"

namespace strain::test {
namespace {

using WorkInStep = std::function<RankWork(int step, int rank)>;
using StepsAndRanks = std::vector<std::pair<int, int>>;

// Returns each rank that is named, after the step in which it is. Steps count from 1.
StepsAndRanks named_in(int steps, int ranks, const WorkInStep& work_of) {
  SlowRanks watch;
  StepsAndRanks named;
  std::vector<RankWork> work(ranks);
  for (int step = 1; step <= steps; ++step) {
    for (int rank = 0; rank < ranks; ++rank) work[rank] = work_of(step, rank);
    for (const SlowRank& slow : watch.add_step(work)) named.emplace_back(step, slow.rank);
  }
  return named;
}

RankWork taking(double seconds) { return {1e12, seconds}; }

TEST_CASE("a rank that is always slow is named once, with its host and its factor") {
  const int ranks = GENERATE(2, 3, 8, 1024);
  CHECK(named_in(100, ranks, [](int, int rank) { return taking(rank == 1 ? 1.25 : 1); }) ==
        StepsAndRanks{{20, 1}});

  SlowRanks watch;
  std::vector<SlowRank> found;
  for (int step = 0; step < 20; ++step) found = watch.add_step(std::vector<RankWork>{{100, 1}, {104, 1.56}});
  REQUIRE(found.size() == 1);
  CHECK_THAT(slow_rank_note(found[0], std::vector<std::string>{"gpu7", "gpu8"}),
             has("rank 1 on gpu8 is slow: over 20 steps, it took 1.50 times as long") && !has("share"));
  CHECK_THAT(slow_rank_note(found[0], std::vector<std::string>{"gpu7", "gpu8"}, 4),
             has("The 4 ranks that share its sequences"));
}

TEST_CASE("all the ranks of a slow node are named") {
  const int ranks = GENERATE(16, 1024);
  StepsAndRanks expected;
  for (int rank = 8; rank < 16; ++rank) expected.emplace_back(20, rank);
  CHECK(named_in(20, ranks, [](int, int rank) { return taking(rank / 8 == 1 ? 2 : 1); }) == expected);
}

TEST_CASE("a rank is not named for some slow steps, for a small difference, or because another is fast") {
  CHECK(
      named_in(100, 8, [](int step, int rank) { return taking(rank == 3 && step == 7 ? 1000 : 1); }).empty());
  CHECK(named_in(100, 8, [](int step, int rank) {
          return taking(rank == 3 && step % 2 == 0 ? 5 : 1);
        }).empty());
  CHECK(named_in(100, 8, [](int, int rank) { return taking(rank == 3 ? 1.15 : 1); }).empty());
  CHECK(named_in(100, 8, [](int, int rank) { return taking(rank == 3 ? 0.5 : 1); }).empty());
  CHECK(named_in(100, 8, [](int step, int) { return taking(step); }).empty());
}

TEST_CASE("short steps name a rank only once it has worked for some seconds") {
  const WorkInStep work = [](int, int rank) { return taking(rank == 0 ? 1.0 / 64 : 1.0 / 128); };
  CHECK(named_in(1000, 2, work) == StepsAndRanks{{320, 0}});
}

TEST_CASE("uneven records name no rank, and do not hide one that is slow") {
  const int slow = GENERATE(-1, 0, 5, 7);
  std::mt19937 random(0);
  std::vector<double> sizes(8);
  // Rank 0 always has the longest record and rank 7 the shortest. Both kinds take longer for each FLOP: the
  // long for their attention, and the short for their fixed costs.
  const StepsAndRanks named = named_in(1000, 8, [&](int, int rank) {
    if (rank == 0) {
      for (double& size : sizes) size = std::lognormal_distribution<double>(0, 1)(random);
      std::ranges::sort(sizes, std::greater());
    }
    const double size = sizes[rank], noise = std::uniform_real_distribution<double>(0.95, 1.05)(random);
    return RankWork{size, (0.5 + size + 0.3 * size * size) * noise * (rank == slow ? 1.4 : 1)};
  });
  REQUIRE(named.size() == (slow < 0 ? 0 : 1));
  if (slow >= 0) CHECK(named[0].second == slow);
}

TEST_CASE("a rank is named again only after it has kept up for a while") {
  const auto with_pause = [](double factor) {
    return named_in(60, 4, [=](int step, int rank) {
      return taking(rank != 2 ? 1 : step > 20 && step <= 40 ? factor : 2);
    });
  };
  CHECK(with_pause(1) == StepsAndRanks{{20, 2}, {60, 2}});
  CHECK(with_pause(1.15) == StepsAndRanks{{20, 2}});
}

TEST_CASE("steps in which a rank has no work or no time do not count") {
  const WorkInStep work = [](int step, int rank) {
    return step % 2 == 0 ? taking(rank == 1 ? 2 : 1) : rank == 0 ? RankWork{} : taking(rank == 1 ? 9 : NAN);
  };
  CHECK(named_in(100, 3, work) == StepsAndRanks{{40, 1}});
}

}  // namespace
}  // namespace strain::test
