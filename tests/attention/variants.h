// The kinds of attention that today's models have, and a way to test them on the stand-in GPU.
#pragma once

#include <string>
#include <vector>

#include "trainer/ops/attention.h"

namespace strain::test {

struct Variant {
  std::string name;
  int64_t width = 10;
  int64_t group = 2;
  bool causal = true;
  int64_t window = 0;
  float soft_cap = 0;
  bool sinks = false;

  ops::AttentionShape shape(int64_t heads, const Sequences& queries, const Sequences& keys) const;
};

std::vector<Variant> variants();

// Runs this program's hidden test cases of that tag with `library` of tests/lib preloaded, and requires that
// they pass. Skips the test if the build has no CUDA.
void pass_on_stand_in(const std::string& tag, const std::string& library, int capability);

// Such a hidden test case calls this first. It returns the precisions that the GPU has.
std::vector<at::ScalarType> start_gpu();

}  // namespace strain::test
