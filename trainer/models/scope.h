// The tools with which a family writes its blocks.
#pragma once

#include "trainer/models/batch.h"
#include "trainer/ops/attention.h"
#include "trainer/ops/layers.h"

namespace strain {

// Returns the usual scale of attention scores, 1 / sqrt(head_width).
float usual_scale(int64_t head_width);

// Returns x times `factor`, and does no work if that is 1.
inline at::Tensor scaled(const at::Tensor& x, double factor) { return factor == 1 ? x : x.mul(factor); }

// One block's view of a batch. It hides the KV cache and the ranks that share a sequence, so one block serves
// for those too.
class Scope {
 public:
  Scope(const BlockRun& run, const Tokens& tokens, size_t block)
      : batch_(run.batch), tokens_(tokens), block_(block), terms_(run.terms), is_repeat_(run.is_repeat) {}

  const Batch& batch() const { return batch_; }
  size_t block() const { return block_; }

  // Returns the tokens that this block works on: the target in an encoder-decoder's decoder, else the source.
  const Tokens& tokens() const { return tokens_; }

  // Returns those tokens' whole sequences, including the tokens in the KV cache.
  const Sequences& keys() const;
  int64_t max_length() const { return keys().longest(); }

  // Tells an op whether the block is being recomputed. `ends_block` says that the op's result only goes into
  // the block's output, through a residual sum.
  ops::Recomputing recomputing(bool ends_block) const {
    using enum ops::Recomputing;
    if (!is_repeat_) return kNo;
    return ends_block ? kWithoutResult : kWithResult;
  }

  // Each call is a new dropout site with masks of its own. Sites are numbered in the order of the calls, so a
  // block that is recomputed gets the same masks.
  Dropout dropout(float rate);

  // Returns residual + dropout(x). `residual` may be undefined.
  at::Tensor drop(const at::Tensor& x, float rate, const at::Tensor& residual = {}) {
    return ops::dropout_add(x, dropout(rate), residual);
  }

  // Returns the tokens' embeddings, with NEFTune's noise if the batch asks for it.
  at::Tensor with_noise(const at::Tensor& embeddings) const;

  // Prepares a position bias once, for the self-attention of all layers over these tokens.
  at::Tensor shared_bias(const at::Tensor& bias, bool causal, at::ScalarType type) const;

  // Each row of inputs.queries also holds the keys and values. This function fills in the shape's sequences.
  at::Tensor self_attention(ops::AttentionInputs inputs, ops::AttentionShape shape) const;

  // Attends to inputs.keys_values, which the earlier block `owner` made for its own self-attention.
  at::Tensor attention_to_keys_of(size_t owner, ops::AttentionInputs inputs, ops::AttentionShape shape) const;

  // Attends to the source. Generation calls `keys_values` only in a pass over prompts, and caches the result.
  at::Tensor cross_attention(const at::Tensor& queries, const std::function<at::Tensor()>& keys_values,
                             ops::AttentionShape shape) const;

  // Returns the rows of x for which the batch wants a prediction.
  at::Tensor predicting(const at::Tensor& x) const;

  // Takes a sum over the rows that this rank holds, and returns the sum over the whole micro-batch. What is
  // given to add_loss() and add_sum() must be of the whole micro-batch.
  at::Tensor over_all_rows(const at::Tensor& sum) const {
    return tokens_.shared ? tokens_.shared->sum(sum) : sum;
  }

  // Adds a differentiable scalar to the step's loss, as a router's balancing loss is added. The loss scale is
  // applied here. The terms of all micro-batches on all ranks are added up, so divide by a count in
  // Batch::step to get a mean. A term counts once, even if its block is recomputed.
  void add_loss(const at::Tensor& term);

  // Adds a scalar to StepResult::sums. The name must be in Model::sum_names, or have been given to the
  // Engine.
  void add_sum(std::string name, const at::Tensor& value);

  // Runs the batch's Loss, and returns its result. BlockList::add_last() calls this.
  at::Tensor apply_loss(const ModelOutput& output);

 private:
  // An encoder runs only once, so it has no cache.
  KvCache* cache() const { return batch_.target && &tokens_ == &batch_.source ? nullptr : batch_.cache; }

  at::Tensor attend(const ops::AttentionInputs& inputs, const ops::AttentionShape& shape) const;

  const Batch& batch_;
  const Tokens& tokens_;
  size_t block_;
  StepTerms& terms_;
  bool is_repeat_;
  uint64_t sites_ = 0;
};

// Appends blocks to a model. It keeps a copy of the family's configuration, and passes that to each block.
template <class Config>
class BlockList {
 public:
  template <class Result>
  using Body = std::function<Result(const Config&, Scope&, Weights, BlockInputs)>;

  BlockList(Model& model, const Config& config) : model_(model), config_(std::make_shared<Config>(config)) {}

  // Returns the block's index, which later blocks can list among their inputs.
  size_t add(size_t unit, std::vector<size_t> inputs, Body<at::Tensor> body) {
    const size_t index = model_.blocks.size();
    const auto forward = [config = config_, decodes = decodes_, body = std::move(body), index](
                             const BlockRun& run, Weights weights, BlockInputs in) {
      Scope scope(run, decodes ? *run.batch.target : run.batch.source, index);
      return body(*config, scope, weights, in);
    };
    model_.blocks.push_back({unit, std::move(inputs), forward});
    return index;
  }

  // Appends a block that counts as one of the model's layers. Its first input is the hidden states.
  size_t add_layer(size_t unit, std::vector<size_t> inputs, Body<at::Tensor> body) {
    const size_t index = add(unit, std::move(inputs), std::move(body));
    model_.blocks[index].is_layer = true;
    return index;
  }

  // Appends the last block, whose body returns the final hidden states. Its unit must be persistent.
  void add_last(size_t unit, std::vector<size_t> inputs, Body<ModelOutput> body) {
    add(unit, std::move(inputs),
        [body = std::move(body)](const Config& config, Scope& scope, Weights weights, BlockInputs in) {
          return scope.apply_loss(body(config, scope, weights, in));
        });
  }

  // The blocks that are added after this call work on the target.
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
