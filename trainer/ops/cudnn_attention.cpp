#include "trainer/ops/cudnn_attention.h"

#include <ATen/Context.h>

#include <bit>
#include <map>

#include "runtime/error.h"
#include "trainer/ops/autograd.h"
#include "trainer/ops/dispatch.h"

namespace strain::ops {
namespace {

using cudnn::AttentionPlan;
using cudnn::AttentionProblem;

constexpr int64_t kWidestCudnnHead = 128;

AttentionPlan::Make* make_cudnn_plan = nullptr;

int64_t power_of_two_from(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

// The bounds are rounded up, so that a run's batches need few plans.
AttentionProblem problem_of(const at::Tensor& qkv, const AttentionShape& shape) {
  constexpr int64_t kTileRows = 128;
  const Sequences& sequences = *shape.queries;
  const int64_t key_heads = shape.heads / shape.group;
  return {.backward = false,
          .dtype = dtype_of(qkv.scalar_type()),
          .heads = shape.heads,
          .key_heads = key_heads,
          .head_width = qkv.size(1) / (shape.heads + 2 * key_heads),
          .sequences = power_of_two_from(sequences.count()),
          .longest = power_of_two_from(std::max(sequences.longest(), kTileRows)),
          .rows = power_of_two_from(std::max(sequences.rows(), kTileRows)),
          .scale = shape.scale,
          .causal = shape.causal,
          .window = shape.window < sequences.longest() ? shape.window : 0};
}

// The plans are never destroyed, because CUDA may have shut down by then.
const AttentionPlan& plan_for(const AttentionProblem& problem) {
  static auto& plans = *new std::map<AttentionProblem, std::unique_ptr<AttentionPlan>>();
  std::unique_ptr<AttentionPlan>& plan = plans[problem];
  std::string reason;
  if (!plan) plan.reset(make_cudnn_plan(problem, reason));
  if (plan) return *plan;
  throw Error(
      "cuDNN has no attention kernel for this model: {}. Set STRAIN_PLAIN_KERNELS=attention to do without "
      "it.",
      reason);
}

// The tables by which cuDNN finds each sequence.
struct SequenceTables {
  std::vector<int64_t> offsets_on_host;
  at::Tensor offsets, lengths;
};

// All layers of a pass need the same tables, so the latest are kept.
SequenceTables tables_for(const AttentionProblem& problem, const Sequences& sequences, at::Device device) {
  static auto& latest = *new SequenceTables();
  const auto start = [&](int64_t sequence) {
    return sequences.starts()[std::min(sequence, sequences.count())];
  };
  std::vector<int64_t> offsets;
  for (const int64_t width : {problem.qkv_width(), problem.out_width(), problem.heads}) {
    for (int64_t i = 0; i < problem.offsets_stride(); ++i) offsets.push_back(start(i) * width);
  }
  if (offsets == latest.offsets_on_host) return latest;
  std::vector<int64_t> lengths(problem.sequences);
  for (int64_t i = 0; i < problem.sequences; ++i) lengths[i] = start(i + 1) - start(i);
  return latest = {offsets, upload(offsets, device), upload(lengths, device).to(at::kInt)};
}

struct CudnnPass {
  AttentionProblem problem;
  SequenceTables tables;
  at::Tensor qkv, out, log_sum_exp, dout, dqkv;

  void run() const {
    const AttentionPlan& plan = plan_for(problem);
    const at::Tensor workspace = qkv.new_empty({plan.workspace_bytes()}, at::kByte);
    plan.run({.rows = qkv.size(0),
              .qkv = qkv.data_ptr(),
              .out = out.data_ptr(),
              .log_sum_exp = log_sum_exp.data_ptr<float>(),
              .lengths = tables.lengths.data_ptr<int32_t>(),
              .offsets = tables.offsets.data_ptr<int64_t>(),
              .dout = address(dout),
              .dqkv = address(dqkv),
              .workspace = workspace.data_ptr()});
  }
};

}  // namespace

void allow_cudnn_attention(AttentionPlan::Make* make_plan) { make_cudnn_plan = make_plan; }

// cuDNN's deterministic backward pass takes memory that is quadratic in the length.
bool cudnn_serves(at::ScalarType type, int64_t head_width, const AttentionShape& shape) {
  return make_cudnn_plan != nullptr && is_fused(Kernel::kAttention) &&
         (type == at::kBFloat16 || type == at::kHalf) && head_width <= kWidestCudnnHead &&
         shape.dropout.rate == 0 && !at::globalContext().deterministicAlgorithms();
}

at::Tensor cudnn_attention(const at::Tensor& qkv, const AttentionShape& shape) {
  TORCH_INTERNAL_ASSERT(qkv.is_contiguous());
  const AttentionProblem problem = problem_of(qkv, shape);
  const CudnnPass forward{problem, tables_for(problem, *shape.queries, qkv.device()), qkv.detach(),
                          qkv.new_empty({qkv.size(0), problem.out_width()}),
                          qkv.new_empty({qkv.size(0), problem.heads}, at::kFloat)};
  forward.run();
  // The backward pass needs the output's values, so autograd gets an alias of it.
  return with_backward(forward.out.detach(), qkv, [forward](const at::Tensor& dout) {
    CudnnPass backward = forward;
    backward.problem.backward = true;
    backward.dout = dout;
    backward.dqkv = forward.qkv.new_empty(forward.qkv.sizes());
    backward.run();
    return std::vector{backward.dqkv};
  });
}

}  // namespace strain::ops
