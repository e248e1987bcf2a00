// Helpers that write small inputs for `strain train` and read its metrics.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

inline constexpr const char* kT5Small = "google-t5/t5-small";
inline constexpr const char* kSmolLm2 = "HuggingFaceTB/SmolLM2-135M-Instruct";

// Returns the command line that runs one of the built program's commands on the CPU.
Command strain(const std::string& command);

// Returns the command line that trains on summarization records in file order, and logs every step.
Command strain_train();

// Returns JSON Lines records whose texts and summaries differ widely in length. They are the same on every
// machine.
std::string records(int count);

// Writes a two-layer T5 with random weights and t5-small's tokenizer, and returns its folder. It uses GELU,
// because near ReLU's kink a tiny rounding error can cause a large change in the gradient.
std::string make_small_t5(const ScratchDir& scratch, double dropout_rate);

// A line of metrics.jsonl.
struct Step {
  int64_t step = 0;
  double epoch = 0;
  double loss = 0;
  double learning_rate = 0;
  double grad_norm = 0;
  int64_t tokens = 0;
};
using Curve = std::vector<Step>;

Curve read_curve(const std::filesystem::path& output_dir);

// The largest relative differences between two curves of equal length. distance() compares at most their
// first `steps` steps.
struct Distance {
  double loss = 0;
  double grad_norm = 0;
};
Distance distance(const Curve& curve, const Curve& reference, size_t steps = SIZE_MAX);

}  // namespace strain::test
