// Estimates a model's activation memory and its FLOPs from its sizes alone.
#pragma once

#include <cstdint>

#include "runtime/dtype.h"
#include "trainer/data/batch_shape.h"
#include "trainer/kernels/activation.h"

namespace strain {

// What LoRA changes in a pass. The sizes are all 0 if every weight trains.
struct AdapterSizes {
  // These count the adapters' elements that a source token, a target token and a label each pass through.
  int64_t source_numel = 0, target_numel = 0, label_numel = 0;
  int64_t layer_ranks = 0;   // the largest sum of the ranks of one layer's adapters
  double trained_share = 1;  // the share of the layers' own matrices that trains
  bool trains_head = true;
  bool has_dropout = false;
};

struct Dimensions {
  int64_t layers = 0;          // the layers that read the source
  int64_t decoder_layers = 0;  // an encoder-decoder's decoder layers
  // `width` is the hidden size, and `hidden` is the feed-forward layer's intermediate size.
  int64_t vocabulary = 0, width = 0, hidden = 0;
  int64_t heads = 0, key_heads = 0, head_width = 0;
  Activation activation;
  bool causal = false;        // whether the source's layers are causal
  int64_t window = 0;         // the size of the sliding window, if any layer has one
  bool learned_bias = false;  // whether self-attention has a learned position bias
  bool copies_heads = false;  // whether the queries and keys are copied, to be normalized
  bool alibi = false;
  bool clamps_fp16 = false;
  bool dequantizes = false;   // whether each GEMM of a layer first makes its matrix from 4 bits
  double labelled_share = 1;  // the share of the rows that reach the head
  AdapterSizes adapters;
};

// All that the estimate knows of a rank's device. Ranks that agree on this compute the same estimates, and so
// split their steps in the same way.
struct Backend {
  bool on_gpu = false;
  bool pads_attention = false;  // whether sequences are padded, as on a GPU without flash attention
  double product_bytes = 0;     // the scratch memory of a large GEMM on the CPU
};

// Returns the Backend of this process.
Backend backend_for(const Dimensions& model, DType precision, bool on_gpu);

// The most that is generated for each source.
struct Generation {
  int64_t beams = 1;
  int64_t tokens = 0;
};

enum class PassKind { kTraining, kScoring, kGenerating };

// Everything besides the model on which the memory of one pass depends.
struct Workload {
  BatchShape batch;
  PassKind kind = PassKind::kTraining;
  DType precision = DType::kFp32;
  Backend backend;
  bool recompute = false;
  bool deterministic = false;
  Generation generation;  // only for PassKind::kGenerating, which covers only encoder-decoders
};

// Returns an estimate of a pass's peak memory, without the weights and their gradients. Adding a record to
// the batch never lowers it.
double activation_bytes(const Dimensions& model, const Workload& work);

// These return the FLOPs of training on one sequence, and on one label. Recomputation is not counted.
double sequence_flops(const Dimensions& model, int64_t source_length, int64_t target_length);
double label_flops(const Dimensions& model);

}  // namespace strain
