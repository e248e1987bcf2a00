// A model by its sizes alone, which give its memory and its arithmetic.
#pragma once

#include <cstdint>

#include "runtime/dtype.h"
#include "trainer/kernels/activation.h"

namespace strain {

struct Dimensions {
  int64_t layers = 0;          // over the source
  int64_t decoder_layers = 0;  // over the target, with cross-attention
  int64_t vocabulary = 0, width = 0, hidden = 0;
  int64_t heads = 0, key_heads = 0, head_width = 0;
  Activation activation;
  bool causal = false;        // the source's layers are
  bool learned_bias = false;  // in self-attention
  bool copies_heads = false;  // for a norm of the queries and keys
  bool alibi = false;
  bool clamps_fp16 = false;
  double labelled_share = 1;  // of the rows that reach the head
};

// A micro-batch by its size alone. Empty, it stands for no work.
struct BatchShape {
  int64_t records = 0;
  int64_t source_length = 0;
  int64_t target_length = 0;
  bool padded = false;  // its records differ in length
};

// What the memory of one pass through a model depends on.
struct Workload {
  BatchShape batch;
  DType precision = DType::kFp32;
  bool on_gpu = false;  // where attention is ATen's
  bool training = true;
  bool recompute = false;
};

// An estimate of the most that a pass holds at one time, besides weights and their gradients.
double activation_bytes(const Dimensions& model, const Workload& work);

// The arithmetic that training needs for one sequence, and for one label. Recomputation does not count.
double sequence_flops(const Dimensions& model, int64_t source_length, int64_t target_length);
double label_flops(const Dimensions& model);

}  // namespace strain
