// Measures attention's memory on the dry-run GPU, where ATen's real operators allocate.
#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>
#include <c10/core/CachingDeviceAllocator.h>

#include "tests/attention/variants.h"
#include "trainer/models/costs/attention.h"
#include "trainer/ops/dtype.h"
// Catch2 comes last, since LibTorch has a macro CHECK too.
#include "tests/support/catch.h"

namespace strain::test {
namespace {

constexpr int64_t kManyHeads = 16;

// Two sequences of unequal lengths go through attention.
struct MeasuredPass {
  Variant variant;
  at::ScalarType type;
  bool trains;
  float dropout;
  int64_t longest;

  std::vector<int64_t> lengths() const { return {longest / 2, longest}; }
};

// Returns the peak of the live tensors, with the inputs.
double measured_bytes(const MeasuredPass& pass) {
  const at::Device gpu(at::kCUDA, 0);
  const at::AutoGradMode mode(pass.trains);
  c10::DeviceAllocator& allocator = *c10::getDeviceAllocator(at::kCUDA);
  const int64_t before = allocator.getDeviceStats(0).requested_bytes[0].current;
  allocator.resetPeakStats(0);

  const Variant& variant = pass.variant;
  const Sequences rows(pass.lengths(), gpu);
  const uint64_t key = 1;
  ops::AttentionShape shape = variant.shape(kManyHeads, rows, rows);
  if (pass.trains) shape.dropout = {pass.dropout, &key};
  const auto leaf = [&](at::IntArrayRef sizes) {
    return at::empty(sizes, at::device(gpu).dtype(pass.type)).requires_grad_();
  };
  const at::Tensor qkv = leaf({rows.rows(), (kManyHeads + 2 * kManyHeads / variant.group) * variant.width});
  // As in a model, only the next op holds the result, and the gradient of the result is freed after its use.
  const at::Tensor total =
      ops::attention({.queries = qkv, .sinks = variant.sinks ? leaf({kManyHeads}) : at::Tensor()}, shape)
          .sum();
  if (pass.trains) total.backward();
  return static_cast<double>(allocator.getDeviceStats(0).requested_bytes[0].peak - before);
}

double estimated_bytes(const MeasuredPass& pass) {
  const Variant& variant = pass.variant;
  const Workload work{.batch = {.sequences = 2, .padded = true},
                      .kind = pass.trains ? PassKind::kTraining : PassKind::kScoring,
                      .precision = dtype_of(pass.type),
                      .backend = backend_for(dtype_of(pass.type), /*on_gpu=*/true)};
  const TokenRows rows{1.5 * to_real(pass.longest), to_real(pass.longest)};
  const PartCost cost = attention_cost({.width = 1,
                                        .heads = kManyHeads,
                                        .key_heads = kManyHeads / variant.group,
                                        .head_width = variant.width,
                                        .causal = variant.causal,
                                        .window = variant.window,
                                        .soft_cap = variant.soft_cap != 0,
                                        .sinks = variant.sinks,
                                        .drops = pass.dropout > 0});
  return cost.memory({.work = work, .tokens = rows, .source = rows, .width = 1}).peak();
}

void check_memory(MeasuredPass pass) {
  INFO(pass.variant.name << " in " << pass.type << (pass.trains ? ", training" : ", scoring") << ", dropout "
                         << pass.dropout);
  const double shorter = measured_bytes(pass);
  pass.longest *= 2;
  const double longer = measured_bytes(pass);
  CHECK(longer < 2.05 * shorter);
  CHECK(estimated_bytes(pass) / longer == Approx(1).margin(0.1));
}

TEST_CASE("Each variant's memory", "[.gpu_memory]") {
  constexpr int64_t kLongest = 4096;
  for (const at::ScalarType type : start_gpu()) {
    // The first GEMM of each thread gives cuBLAS a workspace, which it keeps.
    measured_bytes({{.width = 8, .soft_cap = 1}, type, /*trains=*/true, 0, /*longest=*/8});
    for (Variant variant : variants()) {
      variant.width = std::max<int64_t>(variant.width, 64);
      variant.window *= 8;
      for (const bool trains : {true, false}) check_memory({variant, type, trains, 0, kLongest});
      if (variant.window > 0) check_memory({variant, type, /*trains=*/true, 0.1F, kLongest});
    }
  }
}

TEST_CASE("On a GPU each variant's memory is linear in the length and within a tenth of its estimate") {
  pass_on_stand_in("[gpu_memory]", "dry_cuda", GENERATE(80, 75));
}

}  // namespace
}  // namespace strain::test
