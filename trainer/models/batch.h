#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "trainer/data/dataset.h"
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
  int32_t decoder_start_token;
  double loss_scale;
  // A row's dropout follows from this, its record and its position: not from the rank or the micro-batch
  // that it lands in.
  std::optional<uint64_t> dropout_key;
};

Batch make_batch(const Dataset& data, std::span<const int64_t> records, const BatchOptions& options);

// One for each list of records, and null for an empty list.
std::vector<std::shared_ptr<const Batch>> make_micro_batches(const Dataset& data,
                                                             std::span<const std::vector<int64_t>> lists,
                                                             const BatchOptions& options);

}  // namespace strain
