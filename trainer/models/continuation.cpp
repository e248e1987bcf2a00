#include "trainer/models/continuation.h"

#include <algorithm>

namespace strain {
namespace {

Sequences equal_lengths(int64_t count, int64_t length, at::Device device) {
  return {std::vector(count, length), device};
}

Batch first_batch(const Model& model, std::span<const std::vector<int32_t>> prompts, at::Device device) {
  std::vector<int64_t> ids, lengths, last_rows;
  for (const std::vector<int32_t>& prompt : prompts) {
    ids.insert(ids.end(), prompt.begin(), prompt.end());
    lengths.push_back(std::ssize(prompt));
    last_rows.push_back(std::ssize(ids) - 1);
  }
  Batch batch{.source = {Sequences(lengths, device), upload(ids, device)}, .loss = next_token_logits};
  if (model.kind == ModelKind::kEncoderDecoder) {
    const std::vector<int64_t> starts(prompts.size(), model.decoder_start_token);
    batch.target = {equal_lengths(std::ssize(prompts), 1, device), upload(starts, device)};
  } else {
    batch.predicting_rows = upload(last_rows, device);
  }
  return batch;
}

Tokens& decoder_tokens(Batch& batch) { return batch.target ? *batch.target : batch.source; }

}  // namespace

Continuation::Continuation(const Model& model, std::span<const std::vector<int32_t>> prompts,
                           at::Device device)
    : model_(model),
      device_(device),
      batch_(first_batch(model, prompts, device)),
      cache_{decoder_tokens(batch_).sequences, equal_lengths(std::ssize(prompts), 1, device)} {
  batch_.cache = &cache_;
}

void Continuation::extend(std::span<const int64_t> parents, std::span<const int64_t> tokens) {
  const Sequences& cached = cache_.keys;
  std::vector<int64_t> order, lengths, positions;
  for (const int64_t parent : parents) {
    for (int64_t row = cached.starts()[parent]; row < cached.starts()[parent + 1]; ++row)
      order.push_back(row);
    order.push_back(cached.rows() + std::ssize(lengths));
    lengths.push_back(cached.length(parent) + 1);
    // A prompt that has finished stays in the batch with the others, so it may run out of positions.
    positions.push_back(std::min(cached.length(parent), model_.positions.value_or(INT64_MAX) - 1));
  }
  const int64_t prompts = cache_.by_prompt.count();
  cache_.keys = Sequences(lengths, device_);
  cache_.by_prompt = equal_lengths(prompts, std::ssize(tokens) / prompts, device_);
  cache_.order = upload(order, device_);
  decoder_tokens(batch_) = {
      equal_lengths(std::ssize(tokens), 1, device_), upload(tokens, device_), {}, upload(positions, device_)};
  batch_.predicting_rows.reset();
}

}  // namespace strain
