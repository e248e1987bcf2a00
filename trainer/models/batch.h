// Turns a step's records into micro-batches on the device.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/models/loss.h"
#include "trainer/models/model.h"
#include "trainer/ops/dropout_keys.h"
#include "trainer/ops/sequences.h"
#include "trainer/ops/shared_rows.h"

namespace strain {

// The source tokens or the target tokens of a micro-batch. Each token is one row. If ranks share them,
// `sequences` is the whole, and all else has only the rows that this rank holds.
struct Tokens {
  Sequences sequences;
  at::Tensor ids;            // int64 [rows], on the device
  DropoutKeys dropout_keys;  // empty outside training
  at::Tensor own_positions;  // set if the rows are not whole sequences, as in generation
  float neftune_alpha = 0;   // the size of the noise on the embeddings; 0 outside training
  DropoutKeys noise_keys;    // empty if there is no noise
  std::optional<ops::SharedRows> shared;

  ops::Range held() const { return shared ? shared->mine() : ops::Range{0, sequences.rows()}; }
  const at::Tensor& positions() const {
    return own_positions.defined() ? own_positions : sequences.positions();
  }
};

class Balancing;
struct KvCache;

// The size of a whole step, over all ranks and micro-batches. A loss divides by one of these to get a mean.
struct StepCounts {
  int64_t records = 0;
  int64_t tokens = 0;
  int64_t labels = 0;
  int64_t micro_batches = 1;  // those that have records
};

// One micro-batch. It is never empty.
struct Batch {
  Tokens source;
  std::optional<Tokens> target;  // a decoder's input in an encoder-decoder: the start token, then the labels
  // These are the rows that have a label, or for a classifier one row of each sequence. It is undefined if
  // all rows have a label.
  at::Tensor predicting_rows;
  at::Tensor labels;  // one for each predicting row; undefined for a classifier
  // Masking can leave a micro-batch without labels. It then has one dummy label, so that no op meets an empty
  // matrix, and that label must count for nothing.
  bool has_labels = true;
  StepCounts step;
  double loss_scale = 1;  // see Engine::loss_scale()
  Loss loss;
  KvCache* cache = nullptr;              // null outside generation
  std::vector<Example> examples;         // on the host, for a Loss that needs more than the labels
  DropoutKeys pooled_dropout_keys;       // in a classifier's training, one for each predicting row
  std::shared_ptr<Balancing> balancing;  // set if a mixture of experts trains on it
  // The ranks that all run this micro-batch. If it has fewer tokens than that, each holds all of its rows.
  int sharing_ranks = 1;
  // If ranks share a classifier's rows, this is bool [sequences, 1]: whether another rank holds the pooled
  // row.
  at::Tensor pooled_elsewhere;
};

struct BatchOptions {
  at::Device device;
  double loss_scale = 1;
  ops::SequenceGroup group;
  uint64_t draw = 0;  // the key of the task's random choices; see Dataset
  // A row's dropout mask depends on this key, its record and its position, but not on the rank or the
  // micro-batch that it lands in. With no key there is no dropout.
  std::optional<uint64_t> dropout_key;
  Loss loss = mean_cross_entropy;
  float neftune_alpha = 0;                     // the noise follows `draw`, so it needs no dropout key
  std::optional<double> router_aux_loss_coef;  // if set, make_step() gives each batch a Balancing
};

// Makes one micro-batch, which counts as a whole step. `records` must not be empty.
Batch make_batch(const Model& model, const Dataset& data, std::span<const int64_t> records,
                 const BatchOptions& options);

// How a step is divided, and which part is this rank's. The ranks of a SequenceGroup count as one.
struct Share {
  int rank = 0;
  int ranks = 1;
  int64_t micro_batches = 1;
  int64_t micro_size = 1;
  BatchFits fits;  // if a micro-batch would fail this test, the step is split into more micro-batches
};

struct StepBatches {
  std::vector<std::shared_ptr<const Batch>> mine;  // an element is null if this rank has no records for it
  int64_t tokens = 0;                              // the total over all ranks
  double flops = 0;                                // the total over all ranks, extrapolated from this rank's
};

// Divides a step's records among the ranks, and makes this rank's micro-batches. It involves no other rank.
StepBatches make_step(const Model& model, const Dataset& data, std::span<const int64_t> records,
                      const Share& share, const BatchOptions& options);

}  // namespace strain
