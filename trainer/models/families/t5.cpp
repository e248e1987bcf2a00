#include "trainer/models/families/t5.h"

#include <algorithm>
#include <cmath>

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

// The attention bias for every distance that occurs.
at::Tensor relative_bias(const Config& c, const Scope& scope, const Weight& table, bool bidirectional) {
  std::vector<int64_t> buckets;
  for (int64_t distance = 1 - scope.reach(); distance < scope.reach(); ++distance) {
    buckets.push_back(bucket_of(distance, bidirectional, c));
  }
  const at::Tensor by_distance = ops::embed(table, upload(buckets, table.value.device()), at::kFloat);
  return scope.shared_bias(by_distance.t().contiguous(), /*causal=*/!bidirectional,
                           table.value.scalar_type());
}

at::Tensor embed(const Config& c, Scope& scope, Weights w, Earlier) {
  return scope.drop(ops::embed(w[kEmbedding], scope.tokens().ids, w[kEmbedding].value.scalar_type()),
                    c.dropout_rate);
}

at::Tensor norm(const Config& c, const at::Tensor& x, const Weight& weight) {
  return ops::rms_norm(x, weight, c.layer_norm_epsilon);
}

// How every sublayer ends.
at::Tensor add_output(const Config& c, Scope& scope, const at::Tensor& x, const at::Tensor& output) {
  at::Tensor sum = scope.drop(output, c.dropout_rate, x);
  if (sum.scalar_type() != at::kHalf) return sum;
  // T5's activations outgrow fp16. Once one has, transformers holds them all 1000 below its largest value.
  const at::Tensor limit = sum.isinf().any().to(at::kHalf).mul(-1000).add(65504);
  return sum.clamp(limit.neg(), limit);
}

// T5 does not scale its scores.
at::Tensor self_attention(const Config& c, Scope& scope, Weights w, Earlier in, bool causal) {
  const at::Tensor projected = ops::linear(norm(c, in[0], w[kSelfNorm]), w[kSelfQueriesKeysValues]);
  const at::Tensor attended = scope.self_attention(
      {.queries = projected, .bias = in[1], .masked_bias = causal ? at::Tensor() : in[2]},
      {.heads = c.num_heads, .causal = causal, .dropout = scope.dropout(c.dropout_rate)});
  return add_output(c, scope, in[0], ops::linear(attended, w[kSelfOut]));
}

at::Tensor feed_forward(const Config& c, Scope& scope, const at::Tensor& x, Weights w) {
  return add_output(c, scope, x,
                    ops::feed_forward(norm(c, x, w[kFeedNorm]), {{.weight = w[kFeedIn]}}, c.activation,
                                      scope.dropout(c.dropout_rate), {.weight = w[kFeedOut]}));
}

at::Tensor masked_bias(const Config&, Scope& scope, Weights, Earlier in) {
  return ops::masked_bias(in[0], scope.tokens().sequences);
}

// Of the layer before, the bias and the masked bias.
at::Tensor encoder_layer(const Config& c, Scope& scope, Weights w, Earlier in) {
  return feed_forward(c, scope, self_attention(c, scope, w, in, /*causal=*/false),
                      w.last(kFeedForwardParams));
}

// Of the layer before, the bias and the encoder's output.
at::Tensor decoder_layer(const Config& c, Scope& scope, Weights w, Earlier in) {
  const at::Tensor x = self_attention(c, scope, w, in, /*causal=*/true);
  const Weights cross = w.subspan(kSelfAttentionParams);
  const at::Tensor attended =
      scope.cross_attention(ops::linear(norm(c, x, cross[kCrossNorm]), cross[kCrossQueries]),
                            [&] { return ops::linear(in[2], cross[kCrossKeysValues]); },
                            {.heads = c.num_heads, .dropout = scope.dropout(c.dropout_rate)});
  return feed_forward(c, scope, add_output(c, scope, x, ops::linear(attended, cross[kCrossOut])),
                      w.last(kFeedForwardParams));
}

at::Tensor head(const Config& c, Scope& scope, Weights w, Earlier in) {
  static_assert(kEmbedding == 0, "the head is the first parameter of its unit, whichever unit that is");
  return scope.predict(c.scale_decoder_outputs ? in[0].mul(1 / std::sqrt(c.d_model)) : in[0], {w.front()});
}

void add_blocks(Model& model, const Config& config) {
  constexpr size_t kRoot = 0;
  BlockList blocks(model, config);
  size_t unit = kRoot;
  const auto stack = [&](int64_t layers, auto layer, RootParam table, RootParam gain,
                         std::vector<size_t> inputs) {
    const size_t bias = blocks.add(kRoot, {}, [=](const Config& c, Scope& scope, Weights w, Earlier) {
      return relative_bias(c, scope, w[table], /*bidirectional=*/table == kEncoderBias);
    });
    if (table == kEncoderBias) inputs.push_back(blocks.add(kRoot, {bias}, masked_bias));
    inputs.insert(inputs.begin(), {blocks.add(kRoot, {}, embed), bias});
    for (int64_t i = 0; i < layers; ++i) inputs[0] = blocks.add(++unit, inputs, layer);
    return blocks.add(kRoot, {inputs[0]}, [=](const Config& c, Scope& scope, Weights w, Earlier in) {
      return scope.drop(norm(c, in[0], w[gain]), c.dropout_rate);
    });
  };
  const size_t encoded = stack(config.num_layers, encoder_layer, kEncoderBias, kEncoderNorm, {});
  blocks.start_decoder();
  const size_t decoded =
      stack(config.num_decoder_layers, decoder_layer, kDecoderBias, kDecoderNorm, {encoded});
  blocks.add(config.own_head ? ++unit : kRoot, {decoded}, head);
}

}  // namespace
}  // namespace t5

Model make_t5(const T5Config& config) {
  Model model{.units = t5::units(config),
              .dimensions = {.layers = config.num_layers,
                             .decoder_layers = config.num_decoder_layers,
                             .vocabulary = config.vocab_size,
                             .width = config.d_model,
                             .hidden = config.d_ff,
                             .heads = config.num_heads,
                             .key_heads = config.num_heads,
                             .head_width = config.d_kv,
                             .activation = config.activation,
                             .learned_bias = true,
                             .clamps_fp16 = true},
              .decoder_start_token = config.decoder_start_token_id,
              .unused_tensors = {"decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"}};
  t5::add_blocks(model, config);
  return model;
}

}  // namespace strain
