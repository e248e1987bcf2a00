// Runs the schedule and the summing kernel's body for all ranks of a job in one process.
#include "trainer/zero/reduction_schedule.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "tests/support/catch.h"
#include "trainer/kernels/reduction.h"

namespace strain::test {
namespace {

using Nodes = std::vector<int>;

Nodes placed(int ranks, const std::function<int(int rank)>& host_of) {
  std::map<int, int> numbers;
  Nodes nodes(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    nodes[rank] = numbers.emplace(host_of(rank), numbers.size()).first->second;
  return nodes;
}

Nodes in_blocks(int ranks, int ranks_per_node) {
  return placed(ranks, [&](int rank) { return rank / ranks_per_node; });
}

struct Traffic {
  int64_t numel_between_nodes = 0;
  size_t most_peers = 0;  // that one rank sends to, or receives from
  size_t rounds = 0;

  // A ring leaves each node once, with all shards but one.
  double over_ring(const Nodes& nodes, int64_t shard_numel) const {
    const int64_t ring_numel = (std::ranges::max(nodes) + 1) * (std::ssize(nodes) - 1) * shard_numel;
    return static_cast<double>(numel_between_nodes) / static_cast<double>(ring_numel);
  }
};

template <class T>
class Ranks {
 public:
  // `gradient` gives one rank's value of one element.
  template <class Gradient>
  Ranks(Nodes nodes, int64_t shard_numel, Gradient gradient)
      : nodes_(std::move(nodes)), shard_numel_(shard_numel), exact_(nodes_.size() * shard_numel) {
    for (size_t rank = 0; rank < nodes_.size(); ++rank) {
      std::vector<T>& whole = wholes_.emplace_back(exact_.size());
      for (size_t i = 0; i < whole.size(); ++i) {
        narrow(gradient(i), whole[i]);
        exact_[i] += widen(whole[i]);
      }
    }
  }

  Traffic reduce(int64_t scratch_numel, Reduction reduction = Reduction::kSum) {
    std::vector<std::vector<ReductionRound>> rounds(nodes_.size());
    for (size_t rank = 0; rank < rounds.size(); ++rank)
      rounds[rank] =
          ReductionSchedule(nodes_, static_cast<int>(rank)).rounds(shard_numel_, scratch_numel, reduction);
    Traffic traffic = traffic_of(rounds);
    for (size_t round = 0; round < traffic.rounds; ++round) {
      // The ranks run one after another, so a rank that sent a range that it also writes in this round would
      // spoil the result.
      for (size_t rank = 0; rank < rounds.size(); ++rank) {
        std::vector<T> scratch(scratch_numel, {0xffff});  // NaNs
        for (const ReductionRound::Piece& piece : rounds[rank][round].receives)
          deliver(rounds[piece.peer][round], piece, rank, piece.in_scratch ? scratch : wholes_[rank]);
        sum(rounds[rank][round], rank, scratch);
      }
    }
    return traffic;
  }

  // Reduces as NCCL does: a shard's sum starts at the rank after its owner, and is rounded at each rank.
  void reduce_on_ring() {
    const size_t ranks = nodes_.size();
    for (size_t i = 0; i < exact_.size(); ++i) {
      const size_t owner = i / shard_numel_;
      T total{};
      for (size_t hop = 1; hop <= ranks; ++hop)
        narrow(widen(total) + widen(wholes_[(owner + hop) % ranks][i]), total);
      wholes_[owner][i] = total;
    }
  }

  // Returns the relative error of the owners' shards, compared with the exact sum divided by `divisor`.
  double error(double divisor = 1) const {
    double wrong = 0, size = 0;
    for (size_t i = 0; i < exact_.size(); ++i) {
      wrong += std::pow(widen(wholes_[i / shard_numel_][i]) - exact_[i] / divisor, 2);
      size += std::pow(exact_[i] / divisor, 2);
    }
    return std::sqrt(wrong / size);
  }

 private:
  Traffic traffic_of(const std::vector<std::vector<ReductionRound>>& rounds) const {
    Traffic traffic{.rounds = rounds[0].size()};
    int64_t unreceived = 0;
    for (size_t rank = 0; rank < rounds.size(); ++rank) {
      if (rounds[rank].size() != traffic.rounds) FAIL("the ranks' counts of rounds differ");
      std::set<int> to, from;
      for (const ReductionRound& round : rounds[rank]) {
        for (const ReductionRound::Piece& piece : round.sends) {
          to.insert(piece.peer);
          if (nodes_[piece.peer] != nodes_[rank]) traffic.numel_between_nodes += piece.numel;
        }
        for (const ReductionRound::Piece& piece : round.receives) from.insert(piece.peer);
        unreceived += std::ssize(round.sends) - std::ssize(round.receives);
      }
      traffic.most_peers = std::max({traffic.most_peers, to.size(), from.size()});
    }
    REQUIRE(unreceived == 0);
    return traffic;
  }

  void deliver(const ReductionRound& senders, const ReductionRound::Piece& piece, size_t rank,
               std::vector<T>& to) {
    const auto sent = std::ranges::find(senders.sends, rank, &ReductionRound::Piece::peer);
    if (sent == senders.sends.end() || sent->numel != piece.numel) FAIL("a receive has no send of its size");
    if (piece.first + piece.numel > std::ssize(to)) FAIL("a receive ends outside its buffer");
    std::copy_n(&wholes_[piece.peer][sent->first], piece.numel, &to[piece.first]);
  }

  void sum(const ReductionRound& round, size_t rank, const std::vector<T>& scratch) {
    if (round.numel == 0) return;
    T* own = &wholes_[rank][round.first];
    const TermSum terms{{},           round.numel, own, scratch.data(), round.other_count, round.other_stride,
                        round.factor, own};
    for (int64_t first = 0; first < round.numel; first += kPackNumel) sum_terms_at<T>(terms, first);
  }

  Nodes nodes_;
  int64_t shard_numel_;
  std::vector<double> exact_;
  std::vector<std::vector<T>> wholes_;
};

constexpr int64_t kJobNumel = 1024 * kReductionAlignmentNumel;

// Each rank's gradient is noise of unit variance plus a signal that all ranks share.
template <class T>
Ranks<T> with_gradients(const Nodes& nodes, float signal_size) {
  std::mt19937_64 random(1);
  std::vector<float> signal(kJobNumel), noise(1 << 16);
  for (float& value : signal) value = signal_size * std::normal_distribution<float>()(random);
  for (float& value : noise) value = std::normal_distribution<float>()(random);
  return {nodes, kJobNumel / std::ssize(nodes), [&](size_t i) { return signal[i] + noise[random() >> 48]; }};
}

template <class T>
void check_against_ring_of_eight(const Nodes& nodes, float signal_size) {
  Ranks<T> eight = with_gradients<T>(in_blocks(8, 8), signal_size);
  eight.reduce_on_ring();
  Ranks<T> many = with_gradients<T>(nodes, signal_size);
  const Traffic traffic = many.reduce(kJobNumel);
  CAPTURE(signal_size, traffic.rounds);
  CHECK(many.error() <= eight.error());
  CHECK(traffic.over_ring(nodes, kJobNumel / std::ssize(nodes)) <= 1.1);
  CHECK(traffic.most_peers <= 100);
}

}  // namespace

TEST_CASE("the error at 1,024 ranks is no larger than a ring's at 8, with no more bytes between nodes") {
  const float signal_size = GENERATE(0.0F, 1.0F);
  check_against_ring_of_eight<Bf16>(in_blocks(1024, 8), signal_size);
  check_against_ring_of_eight<Bf16>(in_blocks(1024, 1), signal_size);
}

TEST_CASE("the error at 1,024 ranks stays that small in fp16, for any signal and any placement", "[full]") {
  const float signal_size = GENERATE(0.0F, 0.1F, 10.0F);
  std::mt19937 random(2);
  for (const Nodes& nodes :
       {in_blocks(1024, 8), in_blocks(1024, 4), placed(1024, [](int rank) { return rank % 128; }),
        placed(1024, [&](int) { return static_cast<int>(random() % 200); })}) {
    check_against_ring_of_eight<Bf16>(nodes, signal_size);
    check_against_ring_of_eight<Fp16>(nodes, signal_size);
  }
}

TEST_CASE("a ring's own error at 1,024 ranks is many times that at 8", "[full]") {
  const float signal_size = GENERATE(0.0F, 1.0F);
  Ranks<Bf16> eight = with_gradients<Bf16>(in_blocks(8, 8), signal_size);
  Ranks<Bf16> many = with_gradients<Bf16>(in_blocks(1024, 8), signal_size);
  eight.reduce_on_ring();
  many.reduce_on_ring();
  CHECK(many.error() > 8 * eight.error());
}

TEST_CASE("every element is summed exactly once, whatever the placement and the size of the scratch buffer") {
  std::mt19937 random(3);
  const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
  for (int trial = 0; trial < 300; ++trial) {
    const int ranks = 1 + up_to(69), hosts = up_to(ranks);
    const Nodes nodes = placed(ranks, [&](int rank) {
      return trial % 3 == 0 ? rank % hosts : trial % 3 == 1 ? rank * hosts / ranks : up_to(hosts);
    });
    const int64_t shard_numel = up_to(5) * kReductionAlignmentNumel;
    const int64_t scratch_numel = (ranks - 1 + up_to(2 * ranks)) * kReductionAlignmentNumel;
    CAPTURE(nodes, shard_numel, scratch_numel);
    // fp16 holds the whole numbers up to 2,048 exactly.
    Ranks<Fp16> job(nodes, shard_numel, [&](size_t) { return static_cast<float>(up_to(29)); });
    CHECK(job.reduce(scratch_numel).over_ring(nodes, shard_numel) <= 1.1);
    CHECK(job.error() == 0);
  }
}

TEST_CASE("a mean of the largest fp16 numbers does not overflow at any level") {
  const Nodes nodes = GENERATE(in_blocks(3, 8), in_blocks(13, 8), in_blocks(75, 4));
  Ranks<Fp16> job(nodes, kReductionAlignmentNumel,
                  [](size_t i) { return i % 2 == 0 ? 65000.0F : -65000.0F; });
  job.reduce(std::ssize(nodes) * kReductionAlignmentNumel, Reduction::kMean);
  CHECK(job.error(static_cast<double>(nodes.size())) < 3 * 0x1p-11);  // three roundings
}

TEST_CASE("a layer of an 8B model takes few rounds of large messages, also on 1,024 ranks") {
  constexpr int64_t kLayerNumel = int64_t{6656} * 1024 * kReductionAlignmentNumel, kScratchNumel = 64 << 20;
  for (const int ranks : {8, 64, 1024}) {
    CAPTURE(ranks);
    const auto rounds =
        ReductionSchedule(in_blocks(ranks, 8), 5).rounds(kLayerNumel / ranks, kScratchNumel, Reduction::kSum);
    CHECK(rounds.size() <= 5);
    size_t messages = 0;
    for (const ReductionRound& round : rounds) messages += round.sends.size();
    CHECK(messages <= 3 * 7 + 2 * 12);
  }
}

}  // namespace strain::test
