// A model is a list of blocks. It knows nothing of ranks, stages or offload.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "trainer/models/dimensions.h"
#include "trainer/models/spec.h"
#include "trainer/ops/weight.h"

namespace strain {

struct Batch;

// One for each of a unit's parameters.
using Weights = std::span<const Weight>;

using Earlier = std::span<const at::Tensor>;

enum class Objective { kSeq2Seq, kMasked, kCausal };

// A function of the batch, one unit's weights and the outputs of earlier blocks. Run twice, it gives the
// same.
struct Block {
  size_t unit;
  std::vector<size_t> inputs;  // blocks
  std::function<at::Tensor(const Batch&, Weights, Earlier)> forward;
};

struct Model {
  // In the order of their first use. Only a tied unit may serve more than one block.
  std::vector<UnitSpec> units;
  // The last gives what the batch's goal asks for.
  std::vector<Block> blocks;
  // While generating, those before it run only once: the encoder.
  size_t first_decoding_block = 0;

  Objective objective = Objective::kSeq2Seq;
  Dimensions dimensions;
  std::optional<int64_t> positions;  // the longest sequence that it was made for
  int32_t decoder_start_token = 0;
  std::set<std::string> unused_tensors;  // that some folders hold and this model has no use for

  double activation_bytes(const Workload& work) const { return strain::activation_bytes(dimensions, work); }
};

}  // namespace strain
