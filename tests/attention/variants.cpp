#include "tests/attention/variants.h"

#include <ATen/Context.h>
#include <dlfcn.h>

#include <cmath>

#include "posix/environment.h"
#include "trainer/ops/private_operators.h"
// Catch2 comes last, since LibTorch has a macro CHECK too.
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

ops::AttentionShape Variant::shape(int64_t heads, const Sequences& queries, const Sequences& keys) const {
  return {.heads = heads,
          .queries = &queries,
          .keys = &keys,
          .causal = causal,
          .group = group,
          .scale = 1 / std::sqrt(static_cast<float>(width)),
          .window = window,
          .soft_cap = soft_cap};
}

std::vector<Variant> variants() {
  return {
      {.name = "a causal window", .window = 70},
      {.name = "a soft cap", .soft_cap = 1.5},
      {.name = "a wide soft cap and a window", .group = 1, .window = 70, .soft_cap = 50},
      {.name = "sinks", .sinks = true},
      {.name = "sinks and a window", .group = 4, .window = 9, .sinks = true},
      {.name = "a two-sided window", .group = 1, .causal = false, .window = 35},
      {.name = "everything at once", .causal = false, .window = 2, .soft_cap = 2, .sinks = true},
      {.name = "heads of 256", .width = 256, .window = 70},
      {.name = "heads of 512", .width = 512, .group = 4},
  };
}

void pass_on_stand_in(const std::string& tag, const std::string& library, int capability) {
  const std::filesystem::path preloaded = build_dir() / "tests/lib" / (library + ".so");
  if (!exists(preloaded)) skip("this build has no CUDA");
  const Outcome outcome = run({build_dir() / "tests/bin/attention_test", tag},
                              {.environment = {{"LD_PRELOAD", preloaded.string()},
                                               {"FAKE_GPU_CAPABILITY", std::to_string(capability)}}});
  INFO(outcome.out << outcome.err);
  CHECK_THAT(outcome.out, has("All tests passed"));
}

std::vector<at::ScalarType> start_gpu() {
  REQUIRE(dlopen("libtorch_cuda.so", RTLD_NOW | RTLD_GLOBAL) != nullptr);
  at::globalContext().lazyInitDevice(at::kCUDA);
  at::globalContext().setSDPUseCuDNN(false);
  const bool is_old = environment_variable("FAKE_GPU_CAPABILITY") == "75";
  ops::allow_flash_attention(!is_old);
  return is_old ? std::vector{at::kHalf} : std::vector{at::kFloat, at::kBFloat16};
}

}  // namespace strain::test
