#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace strain {

struct Example {
  std::span<const int32_t> source;
  std::span<const int32_t> target;
};

// Tokenized records, in file order. Neither side of an example is empty.
class Dataset {
 public:
  void append(const Example& example);

  int64_t size() const;

  // Valid until the next append.
  Example operator[](int64_t record) const;

 private:
  std::vector<int32_t> tokens_;
  std::vector<int64_t> bounds_{0};
};

}  // namespace strain
