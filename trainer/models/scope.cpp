#include "trainer/models/scope.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>

#include <cmath>

#include "trainer/models/balancing.h"
#include "trainer/models/kv_cache.h"
#include "trainer/ops/noise.h"
#include "trainer/ops/shared_attention.h"

namespace strain {

float usual_scale(int64_t head_width) { return static_cast<float>(1 / std::sqrt(head_width)); }

Dropout Scope::dropout(float rate) { return tokens_.dropout_keys.at(rate, (block_ << 8) + sites_++); }

at::Tensor Scope::with_noise(const at::Tensor& embeddings) const {
  if (tokens_.neftune_alpha == 0) return embeddings;
  ops::NoiseBits bits;
  for (size_t bit = 0; bit < bits.size(); ++bit) bits[bit] = tokens_.noise_keys.at(0.5F, (block_ << 8) + bit);
  return ops::add_neftune_noise(embeddings, tokens_.sequences, tokens_.neftune_alpha, bits,
                                tokens_.held().first);
}

at::Tensor Scope::shared_bias(const at::Tensor& bias, bool causal, at::ScalarType type) const {
  return ops::shared_bias(bias, {.queries = &tokens_.sequences, .keys = &keys(), .causal = causal}, type);
}

at::Tensor Scope::self_attention(ops::AttentionInputs inputs, ops::AttentionShape shape) const {
  shape.queries = &tokens_.sequences;
  shape.keys = &keys();
  if (cache() == nullptr) return attend(inputs, shape);

  const int64_t width = inputs.queries.size(1) / (shape.group + 2) * shape.group;
  const at::Tensor latest = inputs.queries.slice(1, width);
  at::Tensor& cached = cache()->self_attention[block_];
  if (!cached.defined()) cached = latest.new_empty({cache()->rows, latest.size(1)});
  cached.index_copy_(0, cache()->new_rows, latest);
  const std::optional<ops::CachedKeys>& earlier = cache()->keys;
  if (!earlier) return ops::attention(inputs, shape);
  inputs.queries = inputs.queries.slice(1, 0, width);
  inputs.keys_values = cached;
  return ops::cached_attention(inputs, shape, *earlier);
}

at::Tensor Scope::attention_to_keys_of(size_t owner, ops::AttentionInputs inputs,
                                       ops::AttentionShape shape) const {
  shape.queries = &tokens_.sequences;
  shape.keys = &keys();
  if (cache() == nullptr || !cache()->keys) return attend(inputs, shape);
  inputs.keys_values = cache()->self_attention.at(owner);
  return ops::cached_attention(inputs, shape, *cache()->keys);
}

at::Tensor Scope::cross_attention(const at::Tensor& queries, const std::function<at::Tensor()>& keys_values,
                                  ops::AttentionShape shape) const {
  KvCache* const kept = cache();
  if (kept != nullptr && kept->sources && kept->by_source) {
    shape.queries = &*kept->by_source;
    return ops::cached_attention({queries, kept->cross_attention.at(block_)}, shape, *kept->sources);
  }
  shape.queries = &tokens_.sequences;
  shape.keys = &batch_.source.sequences;
  const at::Tensor latest = keys_values();
  if (kept != nullptr) {
    at::Tensor& cached = kept->cross_attention[block_];
    cached = cached.defined() ? at::cat({cached, latest}) : latest;
  }
  return ops::attention({queries, latest}, shape);
}

at::Tensor Scope::attend(const ops::AttentionInputs& inputs, const ops::AttentionShape& shape) const {
  return tokens_.shared ? ops::shared_attention(inputs, shape, *tokens_.shared)
                        : ops::attention(inputs, shape);
}

const Sequences& Scope::keys() const {
  const KvCache* kept = cache();
  return kept != nullptr && kept->keys ? kept->keys->packed() : tokens_.sequences;
}

at::Tensor Scope::predicting(const at::Tensor& x) const {
  if (!batch_.predicting_rows.defined()) return x;
  const at::Tensor rows = x.index_select(0, batch_.predicting_rows);
  return batch_.pooled_elsewhere.defined() ? over_all_rows(rows.masked_fill(batch_.pooled_elsewhere, 0))
                                           : rows;
}

// A 16-bit term could overflow under the loss scale, so it is widened first.
void Scope::add_loss(const at::Tensor& term) {
  terms_.losses.emplace_back(term.to(at::kDouble).mul(batch_.loss_scale / batch_.sharing_ranks));
}

void Scope::add_sum(std::string name, const at::Tensor& value) {
  TORCH_CHECK(value.dim() == 0, "a term of the sum \"", name, "\" must be a scalar, but has the shape ",
              value.sizes());
  terms_.sums.emplace_back(std::move(name), value.detach());
}

at::Tensor Scope::apply_loss(const ModelOutput& output) {
  if (batch_.balancing) batch_.balancing->finish(*this);
  const LossResult result = batch_.loss(output, *this);
  if (const auto* term = std::get_if<ops::LossTerm>(&result)) {
    terms_.losses.push_back(*term);
    return term->detached();
  }
  const auto& tensor = std::get<at::Tensor>(result);
  // The last block is never recomputed, so it runs with gradients exactly when it trains.
  if (at::GradMode::is_enabled()) add_loss(batch_.has_labels || tokens_.shared ? tensor : tensor.mul(0));
  return tensor;
}

}  // namespace strain
