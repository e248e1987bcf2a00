#include "trainer/data/sampler.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <random>

#include "runtime/error.h"

namespace strain {

Sampler::Sampler(int64_t record_count, int64_t batch_size, std::optional<uint64_t> seed)
    : batch_size_(batch_size), seed_(seed) {
  if (record_count < 1 || batch_size < 1) {
    throw Error("cannot draw batches of {} from {} records.", batch_size, record_count);
  }
  order_.resize(record_count);
}

int64_t Sampler::steps_per_epoch() const { return (std::ssize(order_) - 1) / batch_size_ + 1; }

std::vector<int64_t> Sampler::records(int64_t step) {
  if (step < 1) throw Error("there is no step {}: steps count from 1.", step);
  if (const int64_t epoch = (step - 1) / steps_per_epoch(); epoch != epoch_) order_epoch(epoch);
  const auto first = order_.begin() + (step - 1) % steps_per_epoch() * batch_size_;
  return {first, first + std::min<int64_t>(batch_size_, order_.end() - first)};
}

void Sampler::order_epoch(int64_t epoch) {
  epoch_ = epoch;
  std::iota(order_.begin(), order_.end(), 0);
  if (!seed_) return;
  // The standard fixes what seed_seq and mt19937_64 produce, but not what std::shuffle does with it.
  std::seed_seq words{*seed_, *seed_ >> 32, static_cast<uint64_t>(epoch)};
  std::mt19937_64 random(words);
  for (size_t count = order_.size(); count > 1; --count)
    std::swap(order_[count - 1], order_[random() % count]);
}

// Ranks wait for each other after every micro-batch. So each round takes the longest records that are left,
// which are alike in length, and gives them one by one to the rank that has room and the fewest tokens.
std::vector<std::vector<int64_t>> deal(const Dataset& data, std::span<const int64_t> records, int rank,
                                       int ranks, int64_t micro_batches, int64_t micro_batch_size) {
  if (std::ssize(records) > ranks * micro_batches * micro_batch_size) {
    throw Error("{} records do not fit {} ranks with {} micro-batches of {}.", records.size(), ranks,
                micro_batches, micro_batch_size);
  }
  const auto tokens = [&](int64_t record) { return data.extent(record).tokens(); };
  std::vector<int64_t> longest_first(records.begin(), records.end());
  std::ranges::stable_sort(longest_first, std::greater(), tokens);

  std::vector<std::vector<int64_t>> mine(micro_batches);
  std::vector<size_t> loads(ranks);
  auto next = longest_first.begin();
  for (std::vector<int64_t>& micro_batch : mine) {
    using LoadAndRank = std::pair<size_t, int>;
    std::priority_queue<LoadAndRank, std::vector<LoadAndRank>, std::greater<>> with_room;
    for (int each = 0; each < ranks; ++each) with_room.emplace(loads[each], each);
    std::vector<int64_t> taken(ranks);
    for (; next != longest_first.end() && !with_room.empty(); ++next) {
      const int taker = with_room.top().second;
      with_room.pop();
      loads[taker] += tokens(*next);
      if (++taken[taker] < micro_batch_size) with_room.emplace(loads[taker], taker);
      if (taker == rank) micro_batch.push_back(*next);
    }
  }
  return mine;
}

}  // namespace strain
