#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace strain {

// The sizes of a batch, which are all that its memory use depends on. An empty shape means no work.
struct BatchShape {
  struct Side {
    int64_t tokens = 0;   // the total over all sequences
    int64_t longest = 0;  // the length of the longest sequence

    bool operator==(const Side&) const = default;
  };

  int64_t sequences = 0;  // one for each record, or several for a packed one
  Side source;
  Side target;
  bool padded = false;  // the sequences differ in length

  // Returns a batch of `count` sequences that all have these lengths.
  static BatchShape of(int64_t count, int64_t source_length, int64_t target_length = 0) {
    return {count, {count * source_length, source_length}, {count * target_length, target_length}};
  }

  // Returns the worst case: no batch of `count` sequences of at most these lengths takes more memory.
  static BatchShape up_to(int64_t count, int64_t source_length, int64_t target_length = 0) {
    BatchShape shape = of(count, source_length, target_length);
    shape.padded = count > 1;
    return shape;
  }

  // Returns the shape of a batch that holds the sequences of both.
  BatchShape operator+(const BatchShape& other) const {
    const auto join = [](const Side& a, const Side& b) {
      return Side{a.tokens + b.tokens, std::max(a.longest, b.longest)};
    };
    const bool differ = source.longest != other.source.longest || target.longest != other.target.longest;
    return {sequences + other.sequences, join(source, other.source), join(target, other.target),
            padded || other.padded || (differ && sequences > 0 && other.sequences > 0)};
  }

  int64_t tokens() const { return source.tokens + target.tokens; }

  bool operator==(const BatchShape&) const = default;
};

// Tells whether a batch fits in memory in one pass. It must give the same answer on every rank. An empty
// function means that every batch fits.
using BatchFits = std::function<bool(const BatchShape&)>;

}  // namespace strain
