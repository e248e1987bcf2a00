#include "trainer/models/families/t5.h"

#include <algorithm>
#include <cmath>

#include "trainer/models/costs/attention.h"
#include "trainer/models/costs/feed_forward.h"
#include "trainer/models/families.h"
#include "trainer/models/families/t5_units.h"
#include "trainer/models/scope.h"

namespace strain {
namespace t5 {
namespace {

using Config = T5Config;

// Near distances have a bucket each; farther ones share buckets that widen logarithmically. The arithmetic is
// fp32 in transformers' order, since some distances fall exactly on a bucket's edge.
int64_t bucket_of(int64_t key_minus_query, bool bidirectional, const T5Config& config) {
  const int64_t buckets = config.relative_attention_num_buckets / (bidirectional ? 2 : 1);
  const int64_t first = bidirectional && key_minus_query > 0 ? buckets : 0;
  const int64_t distance = bidirectional ? std::abs(key_minus_query) : std::max<int64_t>(-key_minus_query, 0);
  const int64_t exact = buckets / 2;
  if (distance < exact) return first + distance;
  const double range =
      std::log(static_cast<double>(config.relative_attention_max_distance) / static_cast<double>(exact));
  const float share =
      std::log(static_cast<float>(distance) / static_cast<float>(exact)) / static_cast<float>(range);
  return first +
         std::min(exact + static_cast<int64_t>(share * static_cast<float>(buckets - exact)), buckets - 1);
}

// Returns the relative position bias, for every distance that occurs in the batch.
at::Tensor relative_bias(const Config& c, const Scope& scope, const Weight& table, bool bidirectional) {
  std::vector<int64_t> buckets;
  for (int64_t distance = 1 - scope.max_length(); distance < scope.max_length(); ++distance) {
    buckets.push_back(bucket_of(distance, bidirectional, c));
  }
  const at::Tensor by_distance = ops::embed(table, upload(buckets, table.value.device()), at::kFloat);
  return scope.shared_bias(by_distance.t().contiguous(), /*causal=*/!bidirectional,
                           table.value.scalar_type());
}

at::Tensor embed(const Config& c, Scope& scope, Weights w, BlockInputs) {
  return scope.drop(
      scope.with_noise(ops::embed(w["words"], scope.tokens().ids, w["words"].value.scalar_type())),
      c.dropout_rate);
}

at::Tensor norm(const Config& c, const at::Tensor& x, const Weight& weight) {
  return ops::rms_norm(x, weight, c.layer_norm_epsilon);
}

// Adds a sublayer's output to the residual stream, after dropout.
at::Tensor add_output(const Config& c, Scope& scope, const at::Tensor& x, const at::Tensor& output) {
  at::Tensor sum = scope.drop(output, c.dropout_rate, x);
  if (sum.scalar_type() != at::kHalf) return sum;
  // T5's activations can overflow fp16. If one has, transformers clamps them all to 1000 below the largest
  // fp16 value.
  const at::Tensor limit = sum.isinf().any().to(at::kHalf).mul(-1000).add(65504);
  return sum.clamp(limit.neg(), limit);
}

// T5 does not scale its scores.
at::Tensor self_attention(const Config& c, Scope& scope, Weights w, BlockInputs in, bool causal) {
  const at::Tensor projected = ops::linear(norm(c, in[0], w["attention_norm"]), w.linear("qkv"));
  const at::Tensor attended = scope.self_attention(
      {.queries = projected, .bias = in[1], .masked_bias = causal ? at::Tensor() : in[2]},
      {.heads = c.num_heads, .causal = causal, .dropout = scope.dropout(c.dropout_rate)});
  return add_output(c, scope, in[0], ops::linear(attended, w.linear("attention_out")));
}

at::Tensor feed_forward(const Config& c, Scope& scope, const at::Tensor& x, Weights w) {
  // In fp16 the clamp's gradient depends on the result.
  const ops::Recomputing recomputing = scope.recomputing(/*ends_block=*/x.scalar_type() != at::kHalf);
  return add_output(c, scope, x,
                    ops::feed_forward(norm(c, x, w["mlp_norm"]), {w.linear("up")}, c.activation,
                                      scope.dropout(c.dropout_rate), w.linear("down"), recomputing));
}

at::Tensor masked_bias(const Config&, Scope& scope, Weights, BlockInputs in) {
  return ops::masked_bias(in[0], scope.tokens().sequences);
}

// in[0] is the previous layer's output, in[1] is the position bias, and in[2] is that bias with the padding
// masked.
at::Tensor encoder_layer(const Config& c, Scope& scope, Weights w, BlockInputs in) {
  return feed_forward(c, scope, self_attention(c, scope, w, in, /*causal=*/false), w);
}

// in[0] is the previous layer's output, in[1] is the position bias, and in[2] is the encoder's output.
at::Tensor decoder_layer(const Config& c, Scope& scope, Weights w, BlockInputs in) {
  const at::Tensor x = self_attention(c, scope, w, in, /*causal=*/true);
  const at::Tensor attended =
      scope.cross_attention(ops::linear(norm(c, x, w["cross_norm"]), w.linear("cross_q")),
                            [&] { return ops::linear(in[2], w.linear("cross_kv")); },
                            {.heads = c.num_heads, .dropout = scope.dropout(c.dropout_rate)});
  return feed_forward(c, scope, add_output(c, scope, x, ops::linear(attended, w.linear("cross_out"))), w);
}

ModelOutput final_states(const Config& c, Scope&, Weights w, BlockInputs in) {
  return {c.scale_decoder_outputs ? in[0].mul(1 / std::sqrt(c.d_model)) : in[0],
          {w.linear(c.own_head ? "head" : "words")},
          w};
}

// Each sublayer keeps its norm's result and its residual sum, of which the last is the layer's output. In
// fp16 it also keeps the sum from before it is clamped.
PartCost residuals_cost(int64_t sublayers) {
  return {[sublayers](const PassSizes& pass) {
    return kept_states_cost((pass.work.precision == DType::kFp16 ? 3 : 2) * sublayers - 1).memory(pass);
  }};
}

Dimensions dimensions(const Config& c) {
  const auto attention = [&](bool causal, bool reads_source) {
    return attention_cost({.width = c.d_model,
                           .heads = c.num_heads,
                           .key_heads = c.num_heads,
                           .head_width = c.d_kv,
                           .causal = causal,
                           .reads_source = reads_source,
                           .learned_bias = !reads_source});
  };
  const PartCost mlp = feed_forward_cost(c.d_model, c.d_ff, c.activation);
  const LayerCost encoding{residuals_cost(2), attention(false, false), mlp};
  const LayerCost decoding{residuals_cost(3), attention(true, false), attention(false, true), mlp};
  return {.vocabulary = c.vocab_size,
          .width = c.d_model,
          .layers = std::vector(c.num_layers, encoding),
          .decoder_layers = std::vector(c.num_decoder_layers, decoding),
          .position_bias = {c.num_heads, (c.activation.gated ? 2 : 1) * c.d_ff}};
}

void add_blocks(Model& model, const Config& config) {
  constexpr size_t kRoot = 0;
  BlockList blocks(model, config);
  size_t unit = kRoot;
  // Adds the encoder or the decoder, and returns the block that gives its output.
  const auto add_stack = [&](bool encoder, int64_t layers, auto layer, std::vector<size_t> inputs) {
    const size_t bias = blocks.add(kRoot, {}, [=](const Config& c, Scope& scope, Weights w, BlockInputs) {
      return relative_bias(c, scope, w[encoder ? "encoder_position_bias" : "decoder_position_bias"],
                           /*bidirectional=*/encoder);
    });
    if (encoder) inputs.push_back(blocks.add(kRoot, {bias}, masked_bias));
    inputs.insert(inputs.begin(), {blocks.add(kRoot, {}, embed), bias});
    for (int64_t i = 0; i < layers; ++i) inputs[0] = blocks.add_layer(++unit, inputs, layer);
    return blocks.add(kRoot, {inputs[0]}, [=](const Config& c, Scope& scope, Weights w, BlockInputs in) {
      return scope.drop(norm(c, in[0], w[encoder ? "encoder_norm" : "decoder_norm"]), c.dropout_rate);
    });
  };
  const size_t encoded = add_stack(/*encoder=*/true, config.num_layers, encoder_layer, {});
  blocks.start_decoder();
  const size_t decoded = add_stack(/*encoder=*/false, config.num_decoder_layers, decoder_layer, {encoded});
  blocks.add_last(config.own_head ? ++unit : kRoot, {decoded}, final_states);
}

}  // namespace
}  // namespace t5

Model make_t5(const T5Config& config) {
  Model model{.units = t5::units(config),
              .kind = ModelKind::kEncoderDecoder,
              .dimensions = t5::dimensions(config),
              .decoder_start_token = config.decoder_start_token_id,
              .unused_tensors = {"decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"}};
  t5::add_blocks(model, config);
  return model;
}

Model make_t5(Fields& fields, const StoredDiffer& differ) {
  return make_t5(read_t5_config(fields, differ(t5::kEmbeddingName, t5::kHeadName)));
}

}  // namespace strain
