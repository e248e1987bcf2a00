#include "trainer/models/continuation.h"

#include <algorithm>

namespace strain {
namespace {

Sequences single_tokens(int64_t count, at::Device device) { return {std::vector<int64_t>(count, 1), device}; }

Batch batch_of_prompts(const Model& model, std::span<const std::vector<int32_t>> prompts, at::Device device) {
  std::vector<int64_t> ids, lengths, last_rows;
  for (const std::vector<int32_t>& prompt : prompts) {
    ids.insert(ids.end(), prompt.begin(), prompt.end());
    lengths.push_back(std::ssize(prompt));
    last_rows.push_back(std::ssize(ids) - 1);
  }
  Batch batch{.source = {Sequences(lengths, device), upload(ids, device)}, .loss = next_token_logits};
  if (model.kind == ModelKind::kEncoderDecoder) {
    const std::vector<int64_t> starts(prompts.size(), model.decoder_start_token);
    batch.target = {single_tokens(std::ssize(prompts), device), upload(starts, device)};
  } else {
    batch.predicting_rows = upload(last_rows, device);
  }
  return batch;
}

Tokens& decoder_tokens(Batch& batch) { return batch.target ? *batch.target : batch.source; }

}  // namespace

const Batch& Continuation::add_prompts(std::span<const std::vector<int32_t>> prompts) {
  TORCH_INTERNAL_ASSERT(can_add_prompts() && size() + std::ssize(prompts) <= most_hypotheses_);
  if (hypotheses_.empty()) {
    cache_.cross_attention.clear();
    source_rows_ = 0;
  }
  Batch& batch = batch_.emplace(batch_of_prompts(model_, prompts, device_));
  batch.cache = &cache_;
  cache_.most_hypotheses = most_hypotheses_;
  cache_.first_hypothesis = size();
  const Sequences& added = decoder_tokens(batch).sequences;
  reserve(added.longest());
  std::vector<int64_t> rows;
  rows.reserve(added.rows());
  for (int64_t i = 0; i < added.count(); ++i) {
    hypotheses_.push_back({.source_start = source_rows_, .source_length = std::ssize(prompts[i])});
    source_rows_ += std::ssize(prompts[i]);
    for (int64_t left = added.length(i); left > 0; --left) rows.push_back(append_token(size() - 1));
  }
  cache_.new_rows = upload(rows, device_);
  cache_.keys.reset();
  cache_.sources.reset();
  cache_.by_source.reset();
  return batch;
}

void Continuation::select(std::span<const int64_t> parents) {
  TORCH_INTERNAL_ASSERT(std::ssize(parents) <= most_hypotheses_);
  std::vector<std::pair<int64_t, Hypothesis>> replacements;
  copy_delta_states(parents);
  std::vector<int64_t> from, to;
  hypotheses_.resize(std::max(hypotheses_.size(), parents.size()));
  for (int64_t i = 0; i < std::ssize(parents); ++i) {
    if (parents[i] == i) continue;
    const std::vector<int64_t>& wanted = hypotheses_[parents[i]].tokens;
    const int64_t common = std::ranges::mismatch(wanted, hypotheses_[i].tokens).in1 - wanted.begin();
    for (int64_t position = common; position < std::ssize(wanted); ++position) {
      from.push_back(parents[i] * capacity_ + position);
      to.push_back(i * capacity_ + position);
    }
    replacements.emplace_back(i, hypotheses_[parents[i]]);
  }
  for (auto& [i, hypothesis] : replacements) hypotheses_[i] = std::move(hypothesis);
  hypotheses_.resize(parents.size());
  if (from.empty()) return;
  const at::Tensor from_rows = upload(from, device_), to_rows = upload(to, device_);
  for (auto& [block, cached] : cache_.self_attention)
    cached.index_copy_(0, to_rows, cached.index_select(0, from_rows));
}

const Batch& Continuation::extend(std::span<const int64_t> tokens) {
  TORCH_INTERNAL_ASSERT(std::ssize(tokens) == size());
  std::vector<int64_t> positions(size()), rows(size()), starts(size()), lengths(size());
  for (int64_t i = 0; i < size(); ++i) positions[i] = std::ssize(hypotheses_[i].tokens);
  reserve(std::ranges::max(positions) + 1);
  for (int64_t i = 0; i < size(); ++i) {
    rows[i] = append_token(i);
    starts[i] = i * capacity_;
    lengths[i] = positions[i] + 1;
  }
  starts.push_back(size() * capacity_);
  cache_.first_hypothesis = 0;
  cache_.new_rows = upload(rows, device_);
  cache_.keys.emplace(std::move(starts), std::move(lengths), device_);

  Batch& batch = batch_.value();
  if (batch.target) describe_sources();
  decoder_tokens(batch) = {
      single_tokens(size(), device_), upload(tokens, device_), {}, upload(positions, device_)};
  batch.predicting_rows.reset();
  return batch;
}

// A limit on the length may be far above what the model will write, so the cache gets room for a few hundred
// more tokens at first, and doubles if that runs out. An encoder-decoder's start token gets no more than it
// needs, since the encoder's activations are still in memory then.
void Continuation::reserve(int64_t tokens) {
  constexpr int64_t kLeastRoom = 256;
  if (tokens <= capacity_) return;
  TORCH_INTERNAL_ASSERT(tokens <= most_tokens_);
  const int64_t capacity =
      tokens == 1 ? 1 : std::min(most_tokens_, std::max(2 * capacity_, tokens + kLeastRoom));
  cache_.rows = most_hypotheses_ * capacity;
  for (auto& [block, cached] : cache_.self_attention) {
    const at::Tensor larger = cached.new_empty({cache_.rows, cached.size(1)});
    const auto used_part = [&](const at::Tensor& rows) {
      return rows.unflatten(0, {most_hypotheses_, -1}).narrow(0, 0, size()).narrow(1, 0, capacity_);
    };
    used_part(larger).copy_(used_part(cached));
    cached = larger;
  }
  capacity_ = capacity;
}

// A state sums up all of a hypothesis's tokens, so it is copied whole.
void Continuation::copy_delta_states(std::span<const int64_t> parents) {
  if (cache_.delta_states.empty()) return;
  std::vector<int64_t> from, to;
  for (int64_t i = 0; i < std::ssize(parents); ++i) {
    if (parents[i] == i) continue;
    from.push_back(parents[i]);
    to.push_back(i);
  }
  if (from.empty()) return;
  const at::Tensor sources = upload(from, device_), targets = upload(to, device_);
  for (const auto& [block, state] : cache_.delta_states) {
    for (const at::Tensor& all : {state.matrices, state.history})
      all.index_copy_(0, targets, all.index_select(0, sources));
  }
}

// Returns the token's row.
int64_t Continuation::append_token(int64_t hypothesis) {
  std::vector<int64_t>& tokens = hypotheses_[hypothesis].tokens;
  tokens.push_back(written_tokens_++);
  return hypothesis * capacity_ + std::ssize(tokens) - 1;
}

void Continuation::describe_sources() {
  std::vector<int64_t> starts, lengths, queries;
  for (const Hypothesis& hypothesis : hypotheses_) {
    if (starts.empty() || starts.back() != hypothesis.source_start) {
      starts.push_back(hypothesis.source_start);
      lengths.push_back(hypothesis.source_length);
      queries.push_back(0);
    }
    ++queries.back();
  }
  starts.push_back(source_rows_);
  cache_.by_source.emplace(queries, device_);
  // The sources change only when a prompt finishes, and until then their indices stay on the device.
  if (!cache_.sources || !std::ranges::equal(starts, cache_.sources->starts()))
    cache_.sources.emplace(std::move(starts), std::move(lengths), device_);
}

}  // namespace strain
