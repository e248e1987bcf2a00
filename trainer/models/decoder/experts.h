#pragma once

#include "trainer/kernels/expert_activation.h"
#include "trainer/models/decoder/config.h"
#include "trainer/models/expert_specs.h"
#include "trainer/ops/routing.h"

namespace strain::decoder {

inline constexpr int64_t kMostExperts = 1 << 14;

// A mixture of gated feed-forward layers, of which a router chooses a few for each token.
struct Experts {
  int64_t width;   // the hidden size
  int64_t hidden;  // each expert's intermediate size
  int64_t count, chosen;
  ExpertActivation activation;
  bool normalizes = true;  // the weights of a token's experts are scaled to a sum of 1
  ExpertStorage storage;   // if the experts have biases, so has the router
  std::string path = "mlp.", router = "gate";
  // Unless it is 0, every token also passes through a shared expert of this size, behind a sigmoid gate.
  int64_t shared_hidden = 0;

  void add_parameters(const LayerParameters& layer) const;
  at::Tensor forward(const at::Tensor& x, LayerContext& context) const;
  LayerCost cost() const;

  // A part with a router of its own can use these steps. The first adds only the module `path` + "experts".
  // The second takes the router's output, [rows, count].
  void add_experts_to(const LayerParameters& layer) const;
  ops::Routing route(const at::Tensor& logits, LayerContext& context) const;
  at::Tensor mix(const at::Tensor& x, const ops::Routing& routing, LayerContext& context) const;
};

// Reads the number of experts and "num_experts_per_tok". The experts take their other settings from `dense`.
Experts read_experts(const Fields& fields, const FeedForward& dense, int64_t count, int64_t chosen);

// Builds a decoder that has such experts in at least one layer, and reads the settings of its balancing loss.
// `aux_loss_coef` is the family's default.
Model build_with_experts(const Decoder& decoder, const Experts& experts, const Fields& fields,
                         double aux_loss_coef = 0.001);

}  // namespace strain::decoder
