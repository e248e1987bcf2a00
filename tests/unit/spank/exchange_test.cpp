#include <unistd.h>

#include <future>

#include "spank/node/exchange.h"
#include "tests/support/catch.h"

using namespace strain::spank;

namespace {

// Runs `rounds` exchanges in the first `present` of the tasks, and returns every result.
std::vector<std::optional<Words>> exchanged(int present, int tasks, int rounds, int seconds) {
  const auto task = [=](int rank) {
    std::vector<std::optional<Words>> results;
    for (int round = 0; round < rounds; ++round) {
      const std::string line =
          rank == 0 ? "" : "0000:" + std::to_string(rank) + " in " + std::to_string(round);
      results.push_back(exchange_on_node("test " + std::to_string(getpid()), rank, tasks, line, seconds));
    }
    return results;
  };
  std::vector<std::future<std::vector<std::optional<Words>>>> running;
  for (int rank = present - 1; rank >= 0; --rank)
    running.push_back(std::async(std::launch::async, task, rank));
  std::vector<std::optional<Words>> all;
  for (auto& one : running) std::ranges::move(one.get(), std::back_inserter(all));
  return all;
}

}  // namespace

TEST_CASE("a node's tasks all get each other's lines, also when one exchange follows another") {
  constexpr int kRounds = 50;
  const auto results = exchanged(4, 4, kRounds, 60);
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string round = " in " + std::to_string(i % kRounds);
    REQUIRE(results[i].value() == Words{"", "0000:1" + round, "0000:2" + round, "0000:3" + round});
  }
}

TEST_CASE("if one task never joins an exchange, all the others get no result") {
  for (const auto& result : exchanged(3, 4, 1, 1)) CHECK_FALSE(result.has_value());
}
