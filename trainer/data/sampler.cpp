#include "trainer/data/sampler.h"

#include <algorithm>
#include <bit>
#include <queue>
#include <utility>

#include "runtime/error.h"
#include "trainer/data/balance.h"
#include "trainer/kernels/random.h"

namespace strain {
namespace {

// Computes one element of a shuffle, so that the permutation is never stored. A Feistel network permutes all
// numbers of some bit width, and is applied again until the result is below `count`. The width has a minimum
// because narrow networks favour some orders.
int64_t shuffled(int64_t index, int64_t count, uint64_t key) {
  constexpr int kRounds = 8;
  constexpr int kMinHalfBits = 4;
  const int half_bits =
      std::max(kMinHalfBits, (static_cast<int>(std::bit_width<uint64_t>(count - 1)) + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half_bits) - 1;
  uint64_t number = index;
  do {
    uint64_t left = number >> half_bits;
    uint64_t right = number & mask;
    for (int round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ (derive(derive(key, round), right) & mask));
    }
    number = left << half_bits | right;
  } while (number >= static_cast<uint64_t>(count));
  return static_cast<int64_t>(number);
}

struct SizedRecord {
  int64_t record;
  BatchShape shape;
  double cost;
};

std::vector<SizedRecord> costliest_first(const Dataset& data, std::span<const int64_t> records,
                                         const ExampleCost& cost) {
  std::vector<SizedRecord> sized;
  sized.reserve(records.size());
  for (const int64_t record : records) {
    const BatchShape shape = data.shape(record);
    sized.push_back({record, shape, cost ? cost(record, shape) : static_cast<double>(shape.tokens())});
  }
  std::ranges::stable_sort(sized, std::greater(), &SizedRecord::cost);
  return sized;
}

bool all_lists_fit(const std::vector<WorkRound>& rounds, std::span<const SizedRecord> sized,
                   const BatchFits& fits) {
  for (const WorkRound& round : rounds) {
    for (const WorkList& list : round) {
      BatchShape shape;
      for (const int64_t piece : list.pieces) shape = shape + sized[piece].shape;
      if (!list.pieces.empty() && !fits(shape) && list.pieces.size() > 1) return false;
    }
  }
  return true;
}

// A round takes the costliest examples that are left, and gives each to the rank that has room for it and the
// least work so far.
std::vector<WorkRound> rounds_that_fit(std::span<const SizedRecord> sized, int ranks, int64_t list_size,
                                       const BatchFits& fits) {
  std::vector<WorkRound> rounds;
  std::vector<double> loads(ranks);
  for (int64_t next = 0; next < std::ssize(sized);) {
    WorkRound& round = rounds.emplace_back(ranks);
    using LoadAndRank = std::pair<double, int>;
    std::priority_queue<LoadAndRank, std::vector<LoadAndRank>, std::greater<>> with_room;
    for (int each = 0; each < ranks; ++each) with_room.emplace(loads[each], each);
    std::vector<BatchShape> shapes(ranks);
    while (next < std::ssize(sized) && !with_room.empty()) {
      const int taker = with_room.top().second;
      with_room.pop();
      WorkList& list = round[taker];
      shapes[taker] = shapes[taker] + sized[next].shape;
      if (!list.pieces.empty() && !fits(shapes[taker])) continue;
      loads[taker] += sized[next].cost;
      list.cost += sized[next].cost;
      list.pieces.push_back(next++);
      if (std::ssize(list.pieces) < list_size) with_room.emplace(loads[taker], taker);
    }
  }
  return rounds;
}

}  // namespace

Sampler::Sampler(int64_t record_count, std::optional<uint64_t> seed)
    : record_count_(record_count), seed_(seed) {
  if (record_count < 1) throw Error("cannot draw batches from {} records.", record_count);
}

std::vector<int64_t> Sampler::records_from(int64_t position, int64_t count) const {
  // The seed is inverted because masks and dropout derive their keys from the seed itself.
  const uint64_t key = derive(~seed_.value_or(0), position / record_count_);
  const int64_t first = position % record_count_;
  std::vector<int64_t> records;
  for (int64_t index = first; index < record_count_ && index - first < count; ++index) {
    records.push_back(seed_ ? shuffled(index, record_count_, key) : index);
  }
  return records;
}

std::vector<std::vector<int64_t>> distribute_examples(const Dataset& data, std::span<const int64_t> records,
                                                      int rank, int ranks, int64_t micro_batches,
                                                      int64_t micro_batch_size, const BatchFits& fits,
                                                      const ExampleCost& cost, int64_t* filled) {
  if (std::ssize(records) > ranks * micro_batches * micro_batch_size) {
    throw Error("{} records do not fit {} ranks with {} micro-batches of {}.", records.size(), ranks,
                micro_batches, micro_batch_size);
  }
  const std::vector<SizedRecord> sized = costliest_first(data, records, cost);
  std::vector<double> costs(sized.size());
  std::ranges::transform(sized, costs.begin(), &SizedRecord::cost);
  std::vector<WorkRound> rounds = balanced_rounds(costs, ranks, micro_batch_size);
  if (fits && !all_lists_fit(rounds, sized, fits))
    rounds = rounds_that_fit(sized, ranks, micro_batch_size, fits);

  std::vector<std::vector<int64_t>> mine(std::max(micro_batches, std::ssize(rounds)));
  if (filled != nullptr) *filled = 0;
  for (size_t round = 0; round < rounds.size(); ++round) {
    for (const int64_t piece : rounds[round][rank].pieces) mine[round].push_back(sized[piece].record);
    if (filled != nullptr)
      *filled +=
          std::ranges::count_if(rounds[round], [](const WorkList& list) { return !list.pieces.empty(); });
  }
  return mine;
}

}  // namespace strain
