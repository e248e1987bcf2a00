// Takes the place of the module that runs cuDNN's attention. It checks what cuDNN requires of its arrays, and
// then has ATen's flash operator, which both kinds of stand-in can run, do the work.
#include <ATen/core/grad_mode.h>
#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>

#include "trainer/kernels/cudnn/attention.h"
#include "trainer/ops/dtype.h"

namespace stand_in {
namespace {

using strain::cudnn::AttentionArrays;
using strain::cudnn::AttentionPlan;
using strain::cudnn::AttentionProblem;

at::Tensor on_gpu(void* start, at::IntArrayRef shape, at::ScalarType type) {
  TORCH_CHECK(reinterpret_cast<uintptr_t>(start) % 16 == 0,
              "cuDNN needs arrays that are aligned to 16 bytes");
  return at::from_blob(start, shape, at::device(at::kCUDA).dtype(type));
}

class FlashPlan final : public AttentionPlan {
 public:
  explicit FlashPlan(const AttentionProblem& problem) : problem_(problem) {}

  // ATen's operator takes its own.
  int64_t workspace_bytes() const override { return 0; }

  void run(const AttentionArrays& arrays) const override {
    const at::NoGradGuard no_grad;
    const AttentionProblem& p = problem_;
    TORCH_CHECK(arrays.rows <= p.rows, "the batch has more rows than the plan");
    const auto heads = [&](void* start, int64_t count) {
      return on_gpu(start, {arrays.rows, count, p.head_width}, strain::scalar_type_of(p.dtype));
    };
    const int64_t all_heads = p.heads + 2 * p.key_heads;
    const std::vector<at::Tensor> qkv =
        heads(arrays.qkv, all_heads).split_with_sizes({p.heads, p.key_heads, p.key_heads}, 1);
    const at::Tensor out = heads(arrays.out, p.heads), starts = sequence_starts(arrays);
    const at::Tensor log_sum_exp = on_gpu(arrays.log_sum_exp, {arrays.rows, p.heads}, at::kFloat).t();
    const auto side = [&](int64_t keys) { return p.window > 0 ? std::optional(keys) : std::nullopt; };
    if (!p.backward) {
      const auto results =
          at::_flash_attention_forward(qkv[0], qkv[1], qkv[2], starts, starts, p.longest, p.longest, 0,
                                       p.causal, false, p.scale, side(p.window - 1), side(0));
      out.copy_(std::get<0>(results));
      log_sum_exp.copy_(std::get<1>(results));
      return;
    }
    const at::Tensor no_seed = starts.new_zeros({2}, at::kLong);
    const auto [dqueries, dkeys, dvalues] = at::_flash_attention_backward(
        heads(arrays.dout, p.heads), qkv[0], qkv[1], qkv[2], out, log_sum_exp.contiguous(), starts, starts,
        p.longest, p.longest, 0, p.causal, no_seed, no_seed, p.scale, side(p.window - 1), side(0));
    heads(arrays.dqkv, all_heads).copy_(at::cat({dqueries, dkeys, dvalues}, 1));
  }

 private:
  // Returns each sequence's first row. All four tables must give the same rows; if they do not, the result is
  // negative, which the flash operator refuses.
  at::Tensor sequence_starts(const AttentionArrays& arrays) const {
    const at::Tensor offsets = on_gpu(arrays.offsets, {3, problem_.offsets_stride()}, at::kLong)
                                   .narrow(1, 0, problem_.sequences + 1);
    const at::Tensor lengths = on_gpu(arrays.lengths, {problem_.sequences}, at::kInt);
    const at::Tensor starts = at::cat({lengths.new_zeros({1}, at::kLong), lengths.cumsum(0)});
    const at::Tensor agree = offsets[0]
                                 .eq(starts.mul(problem_.qkv_width()))
                                 .logical_and(offsets[1].eq(starts.mul(problem_.out_width())))
                                 .logical_and(offsets[2].eq(starts.mul(problem_.heads)));
    return starts.masked_fill(agree.logical_not(), -1).to(at::kInt);
  }

  AttentionProblem problem_;
};

}  // namespace

extern "C" AttentionPlan* stand_in_attention_plan(const AttentionProblem& problem, std::string& reason) {
  if (problem.head_width % 16 == 0 && problem.longest > 1) return new FlashPlan(problem);
  reason = "the heads are not a multiple of 16 wide, or no sequence is longer than one row";
  return nullptr;
}

}  // namespace stand_in
