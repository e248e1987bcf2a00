// A model by its sizes alone, which give its memory and its arithmetic.
#pragma once

#include <cstdint>

#include "runtime/dtype.h"
#include "trainer/data/batch_shape.h"
#include "trainer/kernels/activation.h"

namespace strain {

struct Dimensions {
  int64_t layers = 0;          // over the source
  int64_t decoder_layers = 0;  // over the target, with cross-attention
  int64_t vocabulary = 0, width = 0, hidden = 0;
  int64_t heads = 0, key_heads = 0, head_width = 0;
  Activation activation;
  bool causal = false;        // the source's layers are
  int64_t window = 0;         // of sliding-window attention, if any layer has it
  bool learned_bias = false;  // in self-attention
  bool copies_heads = false;  // for a norm of the queries and keys
  bool alibi = false;
  bool clamps_fp16 = false;
  double labelled_share = 1;  // of the rows that reach the head
};

// What the estimate must know of a rank's device. It asks the machine nothing else, so ranks that agree on
// this compute the same estimates, and split their steps alike.
struct Backend {
  bool on_gpu = false;
  bool pads_attention = false;  // every sequence to the longest, as a GPU does off the flash kernel
  double product_bytes = 0;     // the scratch memory of a large matrix product on the CPU
};

// That of this process.
Backend backend_for(const Dimensions& model, DType precision, bool on_gpu);

// How much is generated for each source, at the most.
struct Generation {
  int64_t beams = 1;
  int64_t tokens = 0;
};

enum class PassKind { kTraining, kScoring, kGenerating };

// What the memory of one pass through a model depends on.
struct Workload {
  BatchShape batch;
  PassKind kind = PassKind::kTraining;
  DType precision = DType::kFp32;
  Backend backend;
  bool recompute = false;
  bool deterministic = false;
  Generation generation;  // for PassKind::kGenerating, which is for encoder-decoders
};

// An estimate of the most that a pass holds at one time, besides weights and their gradients. It never
// falls when a record joins the batch.
double activation_bytes(const Dimensions& model, const Workload& work);

// The arithmetic that training needs for one sequence, and for one label. Recomputation does not count.
double sequence_flops(const Dimensions& model, int64_t source_length, int64_t target_length);
double label_flops(const Dimensions& model);

}  // namespace strain
