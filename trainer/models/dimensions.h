// Estimates a model's activation memory and its FLOPs from the costs of its parts.
#pragma once

#include "trainer/models/costs/part_cost.h"
#include "trainer/models/costs/position_bias.h"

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
  int64_t vocabulary = 0;
  int64_t width = 0;                      // the hidden size
  std::vector<LayerCost> layers;          // the layers that read the source
  std::vector<LayerCost> decoder_layers;  // an encoder-decoder's decoder layers
  PositionBiasCost position_bias;
  double labelled_share = 1;  // the share of the rows that reach the head
  bool dequantizes = false;   // whether each GEMM of a layer first makes its matrix from 4 bits
  AdapterSizes adapters;
  int64_t shared_inputs = 0;  // the first this many of `layers` only prepare values for the true layers
};

int64_t layer_count(const Dimensions& model);

// Returns the most ranks that can share a sequence in all of the model's layers.
int64_t most_sequence_ranks(const Dimensions& model);

// Returns an estimate of a pass's peak memory, without the weights and their gradients. Adding a record to
// the batch never lowers it.
double activation_bytes(const Dimensions& model, const Workload& work);

// Returns the bytes that a pass keeps on the host.
double offloaded_bytes(const Dimensions& model, const Workload& work);

// Counts the tensors of shape [tokens, hidden size] that a pass keeps.
struct KeptStates {
  double source = 0, target = 0;
};

// With recomputation, the layer that is being recomputed keeps all its tensors for a while.
// `with_recomputed` counts those too.
KeptStates kept_states(const Dimensions& model, const Workload& work, bool with_recomputed);

// Returns the bytes that generation caches for one prompt, all of whose `beams` may grow to `tokens`.
int64_t cache_bytes(const Dimensions& model, int64_t element_bytes, int64_t beams, int64_t tokens,
                    int64_t source_length);

// These return the FLOPs of training on one sequence, and on one label. Recomputation is not counted.
double sequence_flops(const Dimensions& model, int64_t source_length, int64_t target_length);
double label_flops(const Dimensions& model);

}  // namespace strain
