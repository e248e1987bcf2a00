// Tests steps that are split to fit in memory, on the stand-in GPU that computes.
#include <fmt/core.h>

#include "runtime/nccl/buffers.h"
#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

TEST_CASE("steps that a small GPU must split follow the CPU's whole ones") {
  const auto [family, ranks, stage] = GENERATE(table<std::string, int, int>({{"t5", 1, 0}, {"llama", 2, 3}}));
  const TinyModel model(family);
  const Command flags = model.zero(stage);
  const Figures expected = model.train(on_cpu(), "cpu", flags);

  // After NCCL's buffers, this leaves less than the memory check's margin. So a pass may take no more memory
  // than the longest record needs.
  Place small = on_gpu(ranks);
  small.words.push_back(fmt::format("FAKE_GPU_MEMORY={}", nccl_buffer_bytes(ranks) + (200 << 20)));
  CHECK_THAT(model.run_ok(small, model.training(ranks, "gpu") + flags).err, has("are split"));
  const Apart distance = apart(model.figures("gpu"), expected);
  CHECK(distance.loss < 1e-4);
  CHECK(distance.norm < 1e-4);
}

}  // namespace
}  // namespace strain::test
