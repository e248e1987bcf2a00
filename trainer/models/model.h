// A model is a list of blocks. It knows nothing of ranks, stages or offload.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "trainer/models/classifier.h"
#include "trainer/models/dimensions.h"
#include "trainer/models/routers.h"
#include "trainer/models/weights.h"
#include "trainer/ops/autograd.h"

namespace strain {

struct Batch;

// The outputs of the earlier blocks that a block reads, in the order of Block::inputs.
using BlockInputs = std::span<const at::Tensor>;

// What a block adds to a training step, besides its output. Inference keeps only the sums.
struct StepTerms {
  std::vector<ops::LossTerm> losses;                     // already multiplied by the batch's loss scale
  std::vector<std::pair<std::string, at::Tensor>> sums;  // a scalar for each of some named sums
};

// One run of a block.
struct BlockRun {
  const Batch& batch;
  StepTerms& terms;
  bool is_repeat = false;  // it runs again for its backward pass, which does not read its output
};

// A function of the batch, one unit's weights and the outputs of earlier blocks. It must give the same result
// when it runs twice, as it does under activation checkpointing.
struct Block {
  size_t unit;
  std::vector<size_t> inputs;  // indices of earlier blocks
  std::function<at::Tensor(const BlockRun&, Weights, BlockInputs)> forward;
  bool is_layer = false;  // if so, its first input is the hidden states
};

enum class ModelKind {
  kEncoderDecoder,  // such as T5
  kEncoder,         // such as BERT
  kDecoder,         // such as GPT-2 and Llama
};

struct Model {
  // The units are in the order of their first use. Only a persistent unit may serve more than one block.
  std::vector<UnitSpec> units;
  // The last block hands the final hidden states to the batch's Loss, and returns what that computes.
  std::vector<Block> blocks;
  // Generation runs the blocks before this one, which are the encoder, only once.
  size_t first_decoding_block = 0;

  ModelKind kind = ModelKind::kEncoderDecoder;
  Dimensions dimensions;
  std::optional<int64_t> positions;  // the longest sequence that the model was made for
  // Every token of a longer sequence has other positions than it had in a shorter one, as with LongRoPE.
  std::optional<int64_t> longest_short_sequence;
  int32_t decoder_start_token = 0;
  std::set<std::string> unused_tensors;  // tensors that some folders hold and that this model ignores
  std::vector<std::string> sum_names;    // the named sums to which its blocks add
  std::optional<Classifier> classifier;  // set if that head has replaced the language-model head
  std::string classifier_architecture;   // transformers' class with such a head; empty if there is none
  // Puts a classification head in place of the language-model head, and sets the classifier's pooling.
  std::function<void(Model&, const Fields&, Classifier&)> add_classifier = add_score_head;
  // This is set if the model's maths depends on "pad_token_id". An export then keeps that id.
  std::optional<int32_t> fixed_pad_token;
  std::vector<std::string> lora_targets;  // the modules that LoRA adapts by default
  std::optional<Routers> routers;         // set if it is a mixture of experts

  double activation_bytes(const Workload& work) const { return strain::activation_bytes(dimensions, work); }
};

}  // namespace strain
