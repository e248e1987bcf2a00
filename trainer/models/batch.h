#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/models/model.h"
#include "trainer/ops/dropout_keys.h"
#include "trainer/ops/sequences.h"

namespace strain {

// One side of a micro-batch.
struct Tokens {
  Sequences sequences;
  at::Tensor ids;              // int64 [rows], on the device
  DropoutKeys dropout_keys;    // none outside training
  at::Tensor later_positions;  // where the rows continue sequences of earlier passes

  const at::Tensor& positions() const {
    return later_positions.defined() ? later_positions : sequences.positions();
  }
};

// What a model's last block gives.
enum class Goal {
  kLoss,    // as ops::head_loss
  kScores,  // as ops::head_scores
  kLogits,  // [predicting rows, vocabulary]
};

// What generation keeps from one pass for the next.
struct Past {
  Sequences keys;       // the sequences so far, with this pass's tokens
  Sequences by_prompt;  // this pass's rows, for attending to their prompts
  at::Tensor order;  // the rows that `keys` takes from the kept ones and then this pass's; undefined at first
  std::map<size_t, at::Tensor> own, crossed;  // keys and values, by block
};

// One micro-batch, never empty.
struct Batch {
  Tokens source;
  std::optional<Tokens> target;  // an encoder-decoder's: the start token, and every label but the last
  at::Tensor predicting_rows;    // undefined where all rows are
  at::Tensor labels;             // one for each predicting row
  double loss_scale = 1;         // the loss is this times the sum over the labels
  Goal goal = Goal::kLoss;
  Past* past = nullptr;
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
  BatchFits fits;  // a step has more micro-batches where these would fail it
};

struct StepBatches {
  std::vector<std::shared_ptr<const Batch>> mine;  // null where this rank has no records left
  int64_t tokens = 0;                              // of all ranks
  double flops = 0;                                // for those, judging by this rank's
};

// Deals a step's records. The ranks' losses add up to options.loss_scale times the mean over all labels.
StepBatches make_step(const Model& model, const Dataset& data, std::span<const int64_t> records,
                      const Share& share, BatchOptions options);

}  // namespace strain
