// A tokenizer's stage is a sequence of steps, each of which may multiply the size of a text. Without these
// limits, a small tokenizer.json could use any amount of memory.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/tokenizer/json_view.h"

namespace strain::text {

// The longest string that a step may insert at one position.
inline constexpr size_t kMaxInsertedBytes = 128;

// Returns the stage's steps in order, flattening every nested "Sequence". `list_key` is the key under which a
// Sequence lists its steps. A null stage has no steps.
std::vector<JsonView> steps_of(const JsonView& stage, std::string_view list_key);

// Returns the string that a step inserts. Throws if it is longer than kMaxInsertedBytes.
const std::string& inserted_text(const JsonView& spec);

// Limits how much a stage may lengthen its input. Call check() after each step.
class GrowthLimit {
 public:
  // `name` is what the error calls the stage, such as "normalizer".
  GrowthLimit(const JsonView& stage, const char* name) : file_(stage.file()), name_(name) {}

  // Throws if the text, which now has `bytes` bytes, has grown far beyond the stage's input.
  void check(size_t input_bytes, size_t bytes) const;

 private:
  std::string file_;
  const char* name_;
};

}  // namespace strain::text
