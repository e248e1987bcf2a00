#include "trainer/data/sampler.h"

#include <algorithm>
#include <bit>
#include <queue>
#include <utility>

#include "runtime/error.h"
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
};

// The true shape of a packed example takes a second read. Without `with_shapes`, each example counts as one
// sequence.
std::vector<SizedRecord> longest_first(const Dataset& data, std::span<const int64_t> records,
                                       bool with_shapes) {
  std::vector<SizedRecord> sized;
  sized.reserve(records.size());
  for (const int64_t record : records)
    sized.push_back({record, with_shapes ? data.shape(record) : shape_of(data.extent(record), {})});
  std::ranges::stable_sort(sized, std::greater(),
                           [](const SizedRecord& each) { return each.shape.tokens(); });
  return sized;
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

// Ranks wait for each other after every micro-batch, so each round must be balanced. A round takes the
// longest remaining examples, which are similar in length, and gives each to the rank that has room and the
// fewest tokens.
std::vector<std::vector<int64_t>> distribute_examples(const Dataset& data, std::span<const int64_t> records,
                                                      int rank, int ranks, int64_t micro_batches,
                                                      int64_t micro_batch_size, const BatchFits& fits,
                                                      int64_t* filled) {
  if (std::ssize(records) > ranks * micro_batches * micro_batch_size) {
    throw Error("{} records do not fit {} ranks with {} micro-batches of {}.", records.size(), ranks,
                micro_batches, micro_batch_size);
  }
  const std::vector<SizedRecord> sized = longest_first(data, records, /*with_shapes=*/fits != nullptr);
  std::vector<std::vector<int64_t>> mine;
  std::vector<int64_t> loads(ranks);
  if (filled != nullptr) *filled = 0;
  for (auto next = sized.begin(); next != sized.end() || std::ssize(mine) < micro_batches;) {
    std::vector<int64_t>& micro_batch = mine.emplace_back();
    using LoadAndRank = std::pair<int64_t, int>;
    std::priority_queue<LoadAndRank, std::vector<LoadAndRank>, std::greater<>> with_room;
    for (int each = 0; each < ranks; ++each) with_room.emplace(loads[each], each);
    std::vector<int64_t> taken(ranks);
    std::vector<BatchShape> shapes(ranks);
    while (next != sized.end() && !with_room.empty()) {
      const int taker = with_room.top().second;
      with_room.pop();
      shapes[taker] = shapes[taker] + next->shape;
      if (fits && !fits(shapes[taker]) && taken[taker] > 0) continue;
      loads[taker] += next->shape.tokens();
      if (++taken[taker] < micro_batch_size) with_room.emplace(loads[taker], taker);
      if (taker == rank) micro_batch.push_back(next->record);
      ++next;
    }
    if (filled != nullptr) *filled += ranks - std::ranges::count(taken, 0);
  }
  return mine;
}

}  // namespace strain
