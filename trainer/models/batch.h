#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/models/model.h"
#include "trainer/ops/sequences.h"

namespace strain {

// One side of a micro-batch.
struct Tokens {
  Sequences sequences;
  at::Tensor ids;                      // int64 [rows], on the device
  std::vector<uint64_t> dropout_keys;  // one a row; none outside training
};

// One micro-batch, never empty.
struct Batch {
  Tokens source;
  Tokens target;  // the decoder's input: the start token, and every label but the last
  at::Tensor labels;
  double loss_scale;  // the loss is this times the sum over the labels
};

struct BatchOptions {
  at::Device device;
  double loss_scale = 1;
  uint64_t draw = 0;  // as for Dataset
  // A row's dropout follows from this, its record and its position: not from the rank or the micro-batch
  // that it lands in.
  std::optional<uint64_t> dropout_key;
};

Batch make_batch(const Model& model, const Dataset& data, std::span<const int64_t> records,
                 const BatchOptions& options);

// A rank's place in a step.
struct Share {
  int rank = 0;
  int ranks = 1;
  int64_t micro_batches = 1;
  int64_t micro_size = 1;
};

struct StepBatches {
  std::vector<std::shared_ptr<const Batch>> mine;  // null where this rank has no records left
  int64_t tokens = 0;                              // of all ranks
  double flops = 0;                                // that the model needs for them, forward and backward
};

// Deals a step's records. The ranks' losses add up to options.loss_scale times the mean over all labels.
StepBatches make_step(const Model& model, const Dataset& data, std::span<const int64_t> records,
                      const Share& share, BatchOptions options);

}  // namespace strain
