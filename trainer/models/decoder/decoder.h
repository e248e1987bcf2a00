// The one decoder behind Llama and the families that came after it. A family reads its config.json into a
// Decoder, which only describes the model, and build() makes the units and blocks.
#pragma once

#include "trainer/models/decoder/part.h"
#include "trainer/models/rope.h"

namespace strain::decoder {

// Computes x + norm_after(part(norm_before(x))). Each norm is its module's name, or empty if there is none.
struct Sublayer {
  std::string norm_before;
  Part part;
  std::string norm_after;
};

using Layer = std::vector<Sublayer>;

// These return the usual arrangements of the norms around a layer's mixer, such as attention, and its
// feed-forward part: before them as in Llama, after them as in OLMo 2, or both as in Gemma 2.
Layer norms_before(Part mixer, Part feed_forward);
Layer norms_after(Part mixer, Part feed_forward);
Layer norms_around(Part mixer, Part feed_forward);

// The name under which a SharedInput can read the token embeddings.
inline constexpr const char* kEmbeddings = "embeddings";

// A block before the layers, whose output their parts can read by its name.
struct SharedInput {
  std::string name;
  UnitSpec unit;
  std::vector<std::string> inputs;
  std::function<at::Tensor(LayerContext&)> forward;
  PartCost cost;
};

struct Decoder {
  int64_t vocabulary;
  int64_t width;      // the hidden size
  int64_t positions;  // the longest sequence, unless a RoPE scaling allows more
  double deviation;   // of a new model's matrices
  bool tied;
  std::optional<int64_t> padding;
  Norm norm;
  std::map<std::string, Rope> ropes;
  std::vector<SharedInput> shared_inputs;
  std::vector<Layer> layers;

  double embedding_scale = 1;
  double residual_scale = 1;  // multiplies what each sublayer adds
  float residual_dropout = 0;
  std::string layer_scale;  // if set, each layer's output is multiplied by its constant of this name
  double logit_scale = 1;
  float logit_soft_cap = 0;  // see ops::Head
};

Model build(const Decoder& decoder);

}  // namespace strain::decoder
