#include "trainer/models/continuation.h"

#include <algorithm>

namespace strain {
namespace {

Sequences even(int64_t count, int64_t length, at::Device device) {
  return {std::vector(count, length), device};
}

Batch first_batch(const Model& model, std::span<const std::vector<int32_t>> prompts, at::Device device) {
  std::vector<int64_t> ids, lengths, last_rows;
  for (const std::vector<int32_t>& prompt : prompts) {
    ids.insert(ids.end(), prompt.begin(), prompt.end());
    lengths.push_back(std::ssize(prompt));
    last_rows.push_back(std::ssize(ids) - 1);
  }
  Batch batch{.source = {Sequences(lengths, device), upload(ids, device)}, .goal = Goal::kLogits};
  if (model.objective == Objective::kSeq2Seq) {
    const std::vector<int64_t> starts(prompts.size(), model.decoder_start_token);
    batch.target = {even(std::ssize(prompts), 1, device), upload(starts, device)};
  } else {
    batch.predicting_rows = upload(last_rows, device);
  }
  return batch;
}

Tokens& decoded(Batch& batch) { return batch.target ? *batch.target : batch.source; }

}  // namespace

Continuation::Continuation(const Model& model, std::span<const std::vector<int32_t>> prompts,
                           at::Device device)
    : model_(model),
      device_(device),
      batch_(first_batch(model, prompts, device)),
      past_{decoded(batch_).sequences, even(std::ssize(prompts), 1, device)} {
  batch_.past = &past_;
}

void Continuation::extend(std::span<const int64_t> parents, std::span<const int64_t> tokens) {
  const Sequences& kept = past_.keys;
  std::vector<int64_t> order, lengths, positions;
  for (const int64_t parent : parents) {
    for (int64_t row = kept.starts()[parent]; row < kept.starts()[parent + 1]; ++row) order.push_back(row);
    order.push_back(kept.rows() + std::ssize(lengths));
    lengths.push_back(kept.length(parent) + 1);
    // A prompt that has ended goes on with the others, and may run out of positions.
    positions.push_back(std::min(kept.length(parent), model_.positions.value_or(INT64_MAX) - 1));
  }
  const int64_t prompts = past_.by_prompt.count();
  past_.keys = Sequences(lengths, device_);
  past_.by_prompt = even(prompts, std::ssize(tokens) / prompts, device_);
  past_.order = upload(order, device_);
  decoded(batch_) = {
      even(std::ssize(tokens), 1, device_), upload(tokens, device_), {}, upload(positions, device_)};
  batch_.predicting_rows.reset();
}

}  // namespace strain
