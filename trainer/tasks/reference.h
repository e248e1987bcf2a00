#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "trainer/data/dataset.h"

namespace strain {

// What the model that a run began with says of each pair: the log-probabilities of its two answers. They are
// computed ahead, so that this model need not stay in memory. A pair is known by its tokens, so its values do
// not depend on its place in the data, on the order of the steps or on the number of ranks.
class Reference {
 public:
  using Values = std::array<double, 2>;

  static uint64_t key_of(const Example& example);

  bool has(uint64_t key) const { return values_.contains(key); }
  int64_t size() const { return std::ssize(values_); }

  // Throws if the example's values were never added.
  const Values& of(const Example& example) const;

  // A key that is already known keeps its values, so that they never drift during a run.
  void add(uint64_t key, const Values& values) { values_.try_emplace(key, values); }

  // Returns the bytes of a file. `origin` is a digest of everything that decides the values.
  std::string to_bytes(std::string_view origin) const;

  // Returns nothing if the bytes are damaged, of another format, or of another origin.
  static std::optional<Reference> from_bytes(std::string_view bytes, std::string_view origin);

 private:
  std::unordered_map<uint64_t, Values> values_;
};

}  // namespace strain
