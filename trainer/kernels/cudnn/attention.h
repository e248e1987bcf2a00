// The interface of the loadable module that runs self-attention with cuDNN. Its kernels use the matrix
// instructions of Hopper and later GPUs, which ATen's flash kernel does not.
//
// LibTorch's own cuDNN operator cannot serve: it makes a new plan on every call for packed sequences, and
// returns the three gradients as separate tensors.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>

#include "runtime/dtype.h"

namespace strain::cudnn {

// Everything that a plan depends on.
struct AttentionProblem {
  bool backward;
  DType dtype;  // bf16 or fp16
  int64_t heads, key_heads, head_width;
  // These are upper bounds, so that one plan serves many batches. The spare sequences have no rows.
  int64_t sequences, longest, rows;
  float scale;
  bool causal;
  int64_t window;  // unless 0, a causal query sees only this many keys
  float dropout_rate;

  int64_t out_width() const { return heads * head_width; }
  int64_t qkv_width() const { return (heads + 2 * key_heads) * head_width; }

  // An even number keeps each row of offsets aligned to 16 bytes.
  int64_t offsets_stride() const { return (sequences + 2) / 2 * 2; }

  auto operator<=>(const AttentionProblem&) const = default;
};

// The matrices are dense and row-major, and every pointer refers to GPU memory.
struct AttentionArrays {
  int64_t rows;
  void* qkv;           // [rows, qkv_width]: each row's queries, then its keys, then its values
  void* out;           // [rows, out_width]
  float* log_sum_exp;  // [rows, heads]; the forward pass writes it for the backward pass
  int32_t* lengths;    // [sequences]
  // [3, offsets_stride]: the element at which each sequence starts in qkv, in out and in log_sum_exp,
  // followed by that at which the last one ends.
  int64_t* offsets;
  int64_t* seed;  // [4]: the seed of the dropout masks, and three zeros; null without dropout
  void* dout;     // these two are null in the forward pass
  void* dqkv;
  void* workspace;
};

class AttentionPlan {
 public:
  // The module's entry point. It returns null if cuDNN has no kernel for the problem on the current GPU, and
  // then says why in `reason`. The caller owns the result.
  using Make = AttentionPlan*(const AttentionProblem& problem, std::string& reason);
  static constexpr const char* kMakeSymbol = "strain_make_attention_plan_1";

  virtual ~AttentionPlan() = default;

  virtual int64_t workspace_bytes() const = 0;

  // Launches the pass on CUDA's default stream.
  virtual void run(const AttentionArrays& arrays) const = 0;
};

}  // namespace strain::cudnn
