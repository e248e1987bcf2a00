#include "trainer/data/grouping.h"

#include <algorithm>

namespace strain {

std::vector<Example> Joiner::add(std::span<const int32_t> tokens) {
  std::vector<Example> blocks;
  for (const int32_t token : tokens) {
    pending_.push_back(token);
    if (std::ssize(pending_) < block_size_) continue;
    blocks.push_back({pending_});
    pending_.clear();
  }
  if (++records_ % kGroupSize == 0) {
    dropped_ += std::ssize(pending_);
    pending_.clear();
  }
  return blocks;
}

std::vector<Example> pack(std::vector<Example> examples, int64_t max_tokens) {
  const auto length = [](const Example& example) { return std::ssize(example.source); };
  std::ranges::stable_sort(examples, std::greater(), length);
  std::vector<Example> packs;
  for (const Example& example : examples) {
    const auto roomy = std::ranges::find_if(
        packs, [&](const Example& each) { return length(each) + length(example) <= max_tokens; });
    Example& into = roomy == packs.end() ? packs.emplace_back() : *roomy;
    into.source.insert(into.source.end(), example.source.begin(), example.source.end());
    into.labels.insert(into.labels.end(), example.labels.begin(), example.labels.end());
    if (example.lengths.empty()) into.lengths.push_back(length(example));
    into.lengths.insert(into.lengths.end(), example.lengths.begin(), example.lengths.end());
  }
  return packs;
}

}  // namespace strain
