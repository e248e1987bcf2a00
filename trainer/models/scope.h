// What the families' blocks are written with.
#pragma once

#include "trainer/models/batch.h"
#include "trainer/ops/attention.h"
#include "trainer/ops/layers.h"
#include "trainer/ops/loss.h"

namespace strain {

// One over the root of the width.
float usual_scale(int64_t head_width);

// One block's view of a batch. Each dropout that it hands out is a site of its own.
class Scope {
 public:
  Scope(const Batch& batch, const Tokens& tokens, size_t block)
      : batch_(batch), tokens_(tokens), block_(block) {}

  const Tokens& tokens() const { return tokens_; }

  // The longest sequence, with the tokens of earlier passes.
  int64_t reach() const { return keys().longest(); }

  Dropout dropout(float rate);

  // residual + dropout(x), where `residual` may be undefined.
  at::Tensor drop(const at::Tensor& x, float rate, const at::Tensor& residual = {}) {
    return ops::dropout_add(x, dropout(rate), residual);
  }

  // For the self-attention of all layers over these tokens.
  at::Tensor shared_bias(const at::Tensor& bias, bool causal, at::ScalarType type) const;

  // Each row of inputs.queries has the keys and values too. The shape's sequences are filled in here.
  at::Tensor self_attention(ops::AttentionInputs inputs, ops::AttentionShape shape) const;

  // To the source. Generation asks for its keys and values only once.
  at::Tensor cross_attention(const at::Tensor& queries, const std::function<at::Tensor()>& keys_values,
                             ops::AttentionShape shape) const;

  // The rows that the head is for.
  at::Tensor predicting(const at::Tensor& x) const;

  // The last block's result, from those rows.
  at::Tensor predict(const at::Tensor& x, const ops::Head& head) const;

 private:
  // An encoder keeps nothing for later passes.
  Past* past() const { return batch_.target && &tokens_ == &batch_.source ? nullptr : batch_.past; }
  const Sequences& keys() const {
    return past() != nullptr && past()->order.defined() ? past()->keys : tokens_.sequences;
  }

  const Batch& batch_;
  const Tokens& tokens_;
  size_t block_;
  uint64_t sites_ = 0;
};

// Appends blocks to a model. Each is a function of the family's configuration, of which it keeps a copy.
template <class Config>
class BlockList {
 public:
  using Body = std::function<at::Tensor(const Config&, Scope&, Weights, Earlier)>;

  BlockList(Model& model, const Config& config) : model_(model), config_(std::make_shared<Config>(config)) {}

  // Returns the block's index.
  size_t add(size_t unit, std::vector<size_t> inputs, Body body) {
    const size_t index = model_.blocks.size();
    const auto forward = [config = config_, decodes = decodes_, body = std::move(body), index](
                             const Batch& batch, Weights weights, Earlier earlier) {
      Scope scope(batch, decodes ? *batch.target : batch.source, index);
      return body(*config, scope, weights, earlier);
    };
    model_.blocks.push_back({unit, std::move(inputs), forward});
    return index;
  }

  // Later blocks work on the target.
  void start_decoder() {
    decodes_ = true;
    model_.first_decoding_block = model_.blocks.size();
  }

 private:
  Model& model_;
  std::shared_ptr<const Config> config_;
  bool decodes_ = false;
};

}  // namespace strain
