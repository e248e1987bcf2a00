// A model is a list of blocks. It knows nothing of ranks, stages or offload.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "trainer/models/spec.h"
#include "trainer/models/workload.h"
#include "trainer/ops/weight.h"

namespace strain {

struct Batch;

// One for each of a unit's parameters.
using Weights = std::span<const Weight>;

// A function of the batch, one unit's weights and the outputs of earlier blocks. Run twice, it gives the
// same.
struct Block {
  size_t unit;
  std::vector<size_t> inputs;  // blocks
  std::function<at::Tensor(const Batch&, Weights, std::span<const at::Tensor> inputs)> forward;
};

struct Model {
  // In the order of their first use. Only a tied unit may serve more than one block.
  std::vector<UnitSpec> units;
  // The last gives the batch's share of the loss.
  std::vector<Block> blocks;

  // Greedy decoding, up to the end-of-sequence token or the limit, given every unit's weights.
  std::function<std::vector<int32_t>(std::span<const std::vector<Weight>>, std::span<const int32_t> prompt,
                                     int64_t max_new_tokens)>
      generate;

  // An estimate of the most that a pass holds at one time, besides weights and their gradients.
  std::function<double(const Workload&)> activation_bytes;

  int64_t vocabulary_size = 0;
  std::optional<int64_t> positions;  // the longest sequence that it was made for
  int32_t decoder_start_token = 0;
  std::set<std::string> unused_tensors;  // that some folders hold and no implementation reads
};

}  // namespace strain
