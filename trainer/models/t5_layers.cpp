#include "trainer/models/t5_layers.h"

#include <ATen/ops/cat.h>

#include <algorithm>
#include <cmath>

#include "trainer/models/t5_units.h"
#include "trainer/ops/attention.h"
#include "trainer/ops/layers.h"

namespace strain::t5 {
namespace {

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

}  // namespace

at::Tensor Layers::embed(const Weight& table) {
  return ops::dropout_add(ops::embed(table, tokens_.ids, table.value.scalar_type()), dropout());
}

at::Tensor Layers::relative_bias(const Weight& table, int64_t length, bool bidirectional) const {
  std::vector<int64_t> buckets;
  for (int64_t distance = 1 - length; distance < length; ++distance) {
    buckets.push_back(bucket_of(distance, bidirectional, config_));
  }
  return ops::embed(table, upload(buckets, table.value.device()), at::kFloat).t().contiguous();
}

at::Tensor Layers::encoder_layer(const at::Tensor& x, const at::Tensor& bias, Weights weights) {
  return feed_forward(self_attention(x, bias, /*causal=*/false, weights, nullptr),
                      weights.last(kFeedForwardParams));
}

at::Tensor Layers::memory_for(const at::Tensor& encoded, Weights decoder_layer) {
  return ops::linear(encoded, decoder_layer.subspan(kSelfAttentionParams)[kCrossKeysValues]);
}

at::Tensor Layers::decoder_layer(const at::Tensor& x, const at::Tensor& bias, const at::Tensor& memory,
                                 const Sequences& source, Weights weights, at::Tensor* past) {
  const at::Tensor y = self_attention(x, bias, /*causal=*/true, weights, past);
  const Weights cross = weights.subspan(kSelfAttentionParams);
  const at::Tensor queries = ops::linear(norm(y, cross[kCrossNorm]), cross[kCrossQueries]);
  const at::Tensor attended =
      ops::attention({queries, memory}, {config_.num_heads, &tokens_.sequences, &source, false, dropout()});
  return feed_forward(add_output(y, attended, cross[kCrossOut]), weights.last(kFeedForwardParams));
}

at::Tensor Layers::final_norm(const at::Tensor& x, const Weight& weight) {
  return ops::dropout_add(norm(x, weight), dropout());
}

at::Tensor Layers::head_input(const at::Tensor& decoded) const {
  return config_.scale_decoder_outputs ? decoded.mul(1 / std::sqrt(config_.d_model)) : decoded;
}

Dropout Layers::dropout() {
  if (tokens_.dropout_keys.empty()) return {};
  return {config_.dropout_rate, tokens_.dropout_keys.data(), next_site_++};
}

at::Tensor Layers::norm(const at::Tensor& x, const Weight& weight) const {
  return ops::rms_norm(x, weight, config_.layer_norm_epsilon);
}

// How every sublayer ends.
at::Tensor Layers::add_output(const at::Tensor& x, const at::Tensor& hidden, const Weight& out) {
  at::Tensor sum = ops::dropout_add(ops::linear(hidden, out), dropout(), x);
  if (sum.scalar_type() != at::kHalf) return sum;
  // T5's activations outgrow fp16. Once one has, transformers holds them all 1000 below its largest value.
  const at::Tensor limit = sum.isinf().any().to(at::kHalf).mul(-1000).add(65504);
  return sum.clamp(limit.neg(), limit);
}

at::Tensor Layers::self_attention(const at::Tensor& x, const at::Tensor& bias, bool causal, Weights weights,
                                  at::Tensor* past) {
  ops::AttentionInputs inputs{
      ops::linear(norm(x, weights[kSelfNorm]), weights[kSelfQueriesKeysValues]), {}, bias};
  std::optional<Sequences> so_far;
  if (past != nullptr) {
    const int64_t width = config_.num_heads * config_.d_kv;
    const at::Tensor latest = inputs.queries.narrow(1, width, 2 * width);
    *past = past->defined() ? at::cat({*past, latest}) : latest;
    inputs = {inputs.queries.narrow(1, 0, width), *past, bias};
    so_far.emplace(std::array{past->size(0)}, x.device());
  }
  const Sequences* keys = so_far ? &*so_far : &tokens_.sequences;
  const at::Tensor attended =
      ops::attention(inputs, {config_.num_heads, &tokens_.sequences, keys, causal, dropout()});
  return add_output(x, attended, weights[kSelfOut]);
}

at::Tensor Layers::feed_forward(const at::Tensor& x, Weights weights) {
  const at::Tensor hidden = ops::activate(ops::linear(norm(x, weights[kFeedNorm]), weights[kFeedIn]),
                                          config_.activation, dropout());
  return add_output(x, hidden, weights[kFeedOut]);
}

}  // namespace strain::t5
