#include "trainer/data/mixture.h"

#include <cmath>
#include <numeric>

#include "runtime/error.h"

namespace strain {
namespace {

int64_t sum_of(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
}

// The arithmetic follows TRL's and the Alignment Handbook's step by step, so that it rounds as they do.
std::vector<int64_t> records_taken(const Mixture& mixture, std::span<const int64_t> records) {
  const std::vector<MixturePart>& parts = mixture.parts;
  double shares = 0, largest = INFINITY;
  for (const MixturePart& part : parts) shares += part.share.value_or(0);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].share > 0)
      largest = std::min(largest, static_cast<double>(records[i]) / (*parts[i].share / shares));
  }
  std::vector<int64_t> taken(records.begin(), records.end());
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].is_held_out) taken[i] = 0;
    if (!parts[i].share) continue;
    taken[i] = mixture.sharing == Mixture::Sharing::kOfMixture
                   ? std::llrint(*parts[i].share / shares * largest)
                   : static_cast<int64_t>(*parts[i].share * static_cast<double>(records[i]));
  }
  return taken;
}

// Each part gives its share of the held-out records. A small part gets one from the largest, to have a loss
// too.
std::vector<int64_t> records_held_out(int64_t total, std::span<const int64_t> taken) {
  std::vector<int64_t> held_out = apportion(total, taken);
  for (size_t i = 0; i < taken.size(); ++i) {
    int64_t& most = *std::ranges::max_element(held_out);
    if (held_out[i] > 0 || taken[i] < 2 || most < 2) continue;
    --most;
    ++held_out[i];
  }
  return held_out;
}

}  // namespace

std::vector<PartSize> part_sizes(const Mixture& mixture, std::span<const int64_t> records) {
  const std::vector<int64_t> taken = records_taken(mixture, records);
  const int64_t all = sum_of(taken);
  const double asked = mixture.test_size.value_or(0);
  const auto test_size =
      static_cast<int64_t>(asked < 1 ? std::ceil(asked * static_cast<double>(all)) : asked);
  if (test_size >= all) {
    throw Error("{}: the mixture has {} records, and holds out {}, which leaves none to train on. {}.",
                mixture.parts.front().place, all, test_size,
                all > 0 ? "Lower test_split_size" : "Raise the parts' shares");
  }
  const std::vector<int64_t> held_out = records_held_out(test_size, taken);
  std::vector<PartSize> sizes(records.size());
  for (size_t i = 0; i < records.size(); ++i) {
    const int64_t pool = mixture.sharing == Mixture::Sharing::kRandomRecords ? records[i] : taken[i];
    sizes[i] = mixture.parts[i].is_held_out ? PartSize{records[i], records[i], 0}
                                            : PartSize{pool, held_out[i], taken[i] - held_out[i]};
  }
  return sizes;
}

// The rounding error of each result carries over to the next.
std::vector<int64_t> apportion(int64_t total, std::span<const int64_t> sizes) {
  const auto all = static_cast<double>(std::max<int64_t>(sum_of(sizes), 1));
  std::vector<int64_t> results;
  results.reserve(sizes.size());
  int64_t seen = 0, given = 0;
  for (const int64_t size : sizes) {
    seen += size;
    const int64_t due = std::llround(static_cast<double>(total) * static_cast<double>(seen) / all);
    results.push_back(due - given);
    given = due;
  }
  return results;
}

}  // namespace strain
