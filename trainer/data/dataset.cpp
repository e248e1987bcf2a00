#include "trainer/data/dataset.h"

#include <algorithm>

namespace strain {

BatchShape shape_of(Extent extent, std::span<const int64_t> lengths) {
  if (lengths.empty()) return BatchShape::of(1, extent.source, extent.target);
  BatchShape shape;
  for (const int64_t length : lengths) shape = shape + BatchShape::of(1, length);
  return shape;
}

LengthStats ExampleList::length_stats() const {
  Extent total, longest;
  for (int64_t record = 0; record < size(); ++record) {
    const auto [source, target] = extent(record);
    total = {total.source + source, total.target + target};
    longest = {std::max(longest.source, source), std::max(longest.target, target)};
  }
  const int64_t count = std::max<int64_t>(size(), 1);
  const bool packed =
      std::ranges::any_of(examples_, [](const Example& each) { return each.lengths.size() > 1; });
  return {{total.source / count, total.target / count}, longest, packed};
}

Extent ExampleList::extent(int64_t record) const {
  return {std::ssize((*this)[record].source), std::ssize((*this)[record].target)};
}

int64_t ExampleList::label_count(int64_t record, uint64_t /*draw*/) const {
  const Example& example = (*this)[record];
  return std::ssize(example.target) + std::ssize(example.labels) -
         std::ranges::count(example.labels, kNoLabel);
}

}  // namespace strain
