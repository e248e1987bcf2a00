#include <algorithm>
#include <deque>
#include <random>

#include "runtime/job.h"
#include "runtime/watchdog/diagnosis.h"
#include "runtime/watchdog/election.h"
#include "runtime/watchdog/query_server.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using namespace std::chrono_literals;
using tcp::Message;

QueryServer::Handlers answering(const std::string& answer) {
  return {[answer](const Message&) { return answer; }, [](const auto&, const auto&) {}};
}

}  // namespace

TEST_CASE("all timeouts follow from one deadline, and that of an exchange stays below Slurm's limit") {
  CHECK(Timeouts::of(30s).collective == 30s);
  CHECK(Timeouts::of(30s).exchange == 30s);
  CHECK(Timeouts::of(30s).connect == 60s);
  CHECK(Timeouts::of(1s).collective == 2s);
  CHECK(Timeouts::of(2h).collective == 2h);
  CHECK(Timeouts::of(2h).exchange == 4min);
  CHECK(Timeouts::of(2h).heartbeat == 1min);
}

TEST_CASE("ranks are listed as ranges by host, and only counted after eight hosts") {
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
  const std::vector<PolledRank> ranks{{"a", RankStatus{{2, 9}}},
                                      {"a", RankStatus{{3, 6}, 4s, "an exchange"}},
                                      {"b", RankStatus{{2, 6}, 9s}},
                                      {"c"},
                                      {"c", std::nullopt, true}};
  CHECK_THAT(
      describe_hang(overdue, ranks),
      has("all-gather has waited 1.5 s for rank 4 on c (ended), and for rank 3 on c (no answer: stopped, "
          "frozen or cut off), and for rank 2 on b (running, but has not joined it), and for rank 1 on a "
          "(waiting in an exchange)."));
  CHECK_FALSE(since_anyone_was_busy(ranks));
  CHECK(since_anyone_was_busy({ranks.begin(), ranks.begin() + 3}) == 4s);
}

TEST_CASE("exactly one rank wins the election, in whatever order the ranks fail and exchange claims") {
  constexpr int kRanks = 5;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    std::deque<Election> elections;
    for (int rank = 0; rank < kRanks; ++rank) elections.emplace_back(rank);
    // In its first step a rank fails. In each later step it sends its claim to one more rank.
    std::vector<int> steps, called(kRanks, -1);
    for (int rank = 0; rank < kRanks; ++rank) {
      if (rank == 0 || random() % 3 != 0) steps.insert(steps.end(), kRanks + 1, rank);
    }
    std::ranges::shuffle(steps, random);
    int winners = 0;
    for (const int rank : steps) {
      Election& election = elections[rank];
      if (const int other = called[rank]++; other < 0) {
        election.claim(static_cast<FailureKind>(random() % 3), "cause");
      } else if (const auto claim = election.own_claim()) {
        elections[other].consider(FailureClaim::decode(claim->encoded()));
        election.consider(elections[other].own_claim());
      }
      if (called[rank] == kRanks && !election.lost()) ++winners;
    }
    CAPTURE(seed);
    REQUIRE(winners == 1);
  }
}

TEST_CASE("one query reaches 1,024 ranks, and tells a silent rank from one that has ended") {
  constexpr int kRanks = 1024;
  tcp::raise_open_file_limit(kRanks);
  std::deque<QueryServer> servers;
  std::vector<Endpoint> endpoints;
  endpoints.reserve(kRanks);
  for (int rank = 0; rank < kRanks; ++rank) {
    endpoints.push_back(Endpoint::decode(
        servers.emplace_back("h", "127.0.0.1", answering(std::to_string(rank))).endpoint().encoded()));
  }
  const auto replies = query_ranks(endpoints, {Message::kStatusQuery}, 60s);
  int answered = 0;
  for (int rank = 0; rank < kRanks; ++rank) answered += replies[rank].answer == std::to_string(rank) ? 1 : 0;
  CHECK(answered == kRanks);

  const tcp::Socket silent = tcp::listen_on_free_port("127.0.0.1");
  servers.pop_back();
  const auto odd =
      query_ranks({{"h", "127.0.0.1", silent.port()}, endpoints.back(), Endpoint::decode("3 new format")},
                  {Message::kStatusQuery}, 300ms);
  CHECK((!odd[0].answer && !odd[0].ended));
  CHECK(odd[1].ended);
  CHECK((!odd[2].answer && !odd[2].ended));
}

TEST_CASE("a rank ignores clients without its secret, and still answers after hundreds of idle ones") {
  const QueryServer server("h", "127.0.0.1", answering("here"));
  Endpoint guess = server.endpoint();
  guess.secret.back() ^= 1;
  CHECK_FALSE(query_ranks({guess}, {Message::kAbort}, 60s).front().answer);
  std::vector<tcp::Socket> idle_clients(300);
  for (auto& socket : idle_clients) socket = tcp::start_connecting("127.0.0.1", guess.port);
  CHECK(query_ranks({server.endpoint()}, {Message::kStatusQuery}, 60s).front().answer == "here");
}

TEST_CASE("an operation counts as finished once a rank that joined it is idle") {
  const auto rank = [](int64_t joined, const char* waits_in) {
    return PolledRank{"a", RankStatus{.joined = {0, joined}, .waits_in = waits_in}};
  };
  const auto first = [&](const PolledRank& other) {
    return first_unfinished(kCollectives, 5, 9, {rank(9, "all-gather"), other});
  };
  CHECK(first(rank(7, "")) == 8);
  CHECK(first(rank(7, "all-gather")) == 5);
  CHECK(first(rank(3, "")) == 5);
  CHECK(first(rank(9, "")) == 5);
  CHECK(first({"b", std::nullopt}) == 5);
}

}  // namespace strain::test
