#include "trainer/data/dataset.h"

namespace strain {

void Dataset::append(const Example& example) {
  for (const std::span<const int32_t> side : {example.source, example.target}) {
    tokens_.insert(tokens_.end(), side.begin(), side.end());
    bounds_.push_back(std::ssize(tokens_));
  }
}

int64_t Dataset::size() const { return std::ssize(bounds_) / 2; }

Example Dataset::operator[](int64_t record) const {
  const auto side = [&](int64_t index) {
    return std::span(tokens_.data() + bounds_.at(index), tokens_.data() + bounds_.at(index + 1));
  };
  return {side(2 * record), side(2 * record + 1)};
}

}  // namespace strain
