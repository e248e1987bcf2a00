// A stage of a tokenizer is a row of steps. Each may multiply a text's size, so without these limits a small
// file could ask for any amount of memory.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/tokenizer/json_view.h"

namespace strain::text {

// The most that a step may put in one place.
inline constexpr size_t kMaxInsertedBytes = 128;

// In order, with every "Sequence" opened. `list_key` is that of a Sequence's steps. A null stage has none.
std::vector<JsonView> steps_of(const JsonView& stage, std::string_view list_key);

// The string that a step inserts.
const std::string& inserted_text(const JsonView& spec);

// To be checked after each step.
class GrowthLimit {
 public:
  // `name` is the stage's: "normalizer".
  GrowthLimit(const JsonView& stage, const char* name) : file_(stage.file()), name_(name) {}

  // Throws if the stage's input has grown out of all proportion.
  void check(size_t input_bytes, size_t bytes) const;

 private:
  std::string file_;
  const char* name_;
};

}  // namespace strain::text
