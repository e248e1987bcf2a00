#include <algorithm>
#include <deque>
#include <random>

#include "runtime/job.h"
#include "runtime/watch/floor.h"
#include "runtime/watch/switchboard.h"
#include "runtime/watch/verdict.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using namespace std::chrono_literals;
using tcp::Message;

Switchboard::Handlers saying(const std::string& answer) {
  return {[answer](const Message&) { return answer; }, [](const auto&, const auto&) {}};
}

}  // namespace

TEST_CASE("one deadline gives every limit, and none outlasts Slurm's on an exchange") {
  CHECK(Patience::of(30s).collective == 30s);
  CHECK(Patience::of(30s).exchange == 30s);
  CHECK(Patience::of(30s).connect == 60s);
  CHECK(Patience::of(1s).collective == 2s);
  CHECK(Patience::of(2h).collective == 2h);
  CHECK(Patience::of(2h).exchange == 4min);
  CHECK(Patience::of(2h).heartbeat == 1min);
}

TEST_CASE("ranks are named by host, in runs, and counted past eight hosts") {
  CHECK(name_ranks({{3, "b"}}) == "rank 3 on b");
  CHECK(name_ranks({{1, ""}, {2, ""}}) == "ranks 1-2");
  CHECK(name_ranks({{0, "z"}, {1, "z"}, {2, "a"}, {5, "z"}, {9, "m"}}) ==
        "ranks 0-1,5 on z, 2 on a and 9 on m");
  std::vector<RankOnHost> all;
  all.reserve(1024);
  for (int rank = 0; rank < 1024; ++rank) all.push_back({rank, "n" + std::to_string(rank / 8)});
  CHECK_THAT(name_ranks(all), has("ranks 0-7 on n0, ") && has(", 56-63 on n7 and 960 more"));
}

TEST_CASE("a hang lists the ranks by why they are missing, the likeliest cause first") {
  const Overdue overdue{{"all-gather"}, kCollectives, 7, 1500ms};
  const std::vector<Presence> ranks{{"a", Standing{{2, 9}}},
                                    {"a", Standing{{3, 6}, 4s, "an exchange"}},
                                    {"b", Standing{{2, 6}, 9s}},
                                    {"c"},
                                    {"c", std::nullopt, true}};
  CHECK_THAT(
      describe_hang(overdue, ranks),
      has("all-gather has waited 1.5 s for rank 4 on c (ended), and for rank 3 on c (no answer: stopped, "
          "frozen or cut off), and for rank 2 on b (running, but not there), and for rank 1 on a (waiting "
          "in an exchange)."));
  CHECK_FALSE(since_anyone_was_busy(ranks));
  CHECK(since_anyone_was_busy({ranks.begin(), ranks.begin() + 3}) == 4s);
}

TEST_CASE("of ranks that claim the floor in any order, exactly one keeps it") {
  constexpr int kRanks = 5;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    std::deque<Floor> floors;
    for (int rank = 0; rank < kRanks; ++rank) floors.emplace_back(rank);
    // Each turn, a rank that has failed calls one more rank. One that has not, fails.
    std::vector<int> turns, called(kRanks, -1);
    for (int rank = 0; rank < kRanks; ++rank) {
      if (rank == 0 || random() % 3 != 0) turns.insert(turns.end(), kRanks + 1, rank);
    }
    std::ranges::shuffle(turns, random);
    int speakers = 0;
    for (const int rank : turns) {
      Floor& floor = floors[rank];
      if (const int other = called[rank]++; other < 0) {
        floor.claim(static_cast<Trouble>(random() % 3), "cause");
      } else if (const auto claim = floor.own_claim()) {
        floors[other].consider(Claim::decode(claim->encoded()));
        floor.consider(floors[other].own_claim());
      }
      if (called[rank] == kRanks && !floor.yielded()) ++speakers;
    }
    CAPTURE(seed);
    REQUIRE(speakers == 1);
  }
}

TEST_CASE("one roll call of 1,024 ranks tells the silent and the ended from the rest") {
  constexpr int kRanks = 1024;
  tcp::make_room_for_sockets(kRanks);
  std::deque<Switchboard> boards;
  std::vector<Card> cards;
  cards.reserve(kRanks);
  for (int rank = 0; rank < kRanks; ++rank) {
    cards.push_back(
        Card::decode(boards.emplace_back("h", "127.0.0.1", saying(std::to_string(rank))).card().encoded()));
  }
  const auto replies = call(cards, {Message::kInquiry}, 60s);
  int answered = 0;
  for (int rank = 0; rank < kRanks; ++rank) answered += replies[rank].answer == std::to_string(rank) ? 1 : 0;
  CHECK(answered == kRanks);

  const tcp::Socket deaf = tcp::listen_on_free_port("127.0.0.1");
  boards.pop_back();
  const auto odd = call({{"h", "127.0.0.1", deaf.port()}, cards.back(), Card::decode("2 new format")},
                        {Message::kInquiry}, 300ms);
  CHECK((!odd[0].answer && !odd[0].ended));
  CHECK(odd[1].ended);
  CHECK((!odd[2].answer && !odd[2].ended));
}

TEST_CASE("a rank answers no caller that lacks its secret, and outlasts any number of them") {
  const Switchboard board("h", "127.0.0.1", saying("here"));
  Card guess = board.card();
  guess.secret.back() ^= 1;
  CHECK_FALSE(call({guess}, {Message::kAbort}, 60s).front().answer);
  std::vector<tcp::Socket> loiterers(300);
  for (auto& socket : loiterers) socket = tcp::start_dialling("127.0.0.1", guess.port);
  CHECK(call({board.card()}, {Message::kInquiry}, 60s).front().answer == "here");
}

TEST_CASE("a rank that is idle past an operation shows that it has ended") {
  const auto rank = [](int64_t joined, const char* waits_in) {
    return Presence{"a", Standing{.joined = {0, joined}, .waits_in = waits_in}};
  };
  const auto first = [&](const Presence& other) {
    return first_unfinished(kCollectives, 5, 9, {rank(9, "all-gather"), other});
  };
  CHECK(first(rank(7, "")) == 8);
  CHECK(first(rank(7, "all-gather")) == 5);
  CHECK(first(rank(3, "")) == 5);
  CHECK(first(rank(9, "")) == 5);
  CHECK(first({"b", std::nullopt}) == 5);
}

}  // namespace strain::test
