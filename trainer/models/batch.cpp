#include "trainer/models/batch.h"

#include <algorithm>

#include "trainer/data/sampler.h"
#include "trainer/kernels/random.h"
#include "trainer/models/balancing.h"
#include "trainer/models/example_flops.h"

namespace strain {
namespace {

// Collects the source or the target tokens of a micro-batch, record by record.
class TokensBuilder {
 public:
  explicit TokensBuilder(const BatchOptions& options) : options_(options) {}

  void add(int64_t record, std::span<const int32_t> ids, std::span<const int64_t> lengths = {}) {
    ids_.insert(ids_.end(), ids.begin(), ids.end());
    lengths_.insert(lengths_.end(), lengths.begin(), lengths.end());
    if (lengths.empty()) lengths_.push_back(std::ssize(ids));
    for (size_t position = 0; options_.dropout_key && position < ids.size(); ++position) {
      keys_.push_back(derive(derive(*options_.dropout_key, record), position));
    }
    // The record is inverted so that these keys differ from those of the task's own draws.
    for (size_t position = 0; options_.neftune_alpha > 0 && position < ids.size(); ++position) {
      noise_keys_.push_back(derive(derive(options_.draw, ~record), position));
    }
  }

  int64_t rows() const { return std::ssize(ids_); }
  Tokens tokens() && {
    Tokens tokens{.sequences = Sequences(lengths_, options_.device), .neftune_alpha = options_.neftune_alpha};
    if (options_.group.size() > 1 && rows() >= options_.group.size())
      tokens.shared.emplace(options_.group, rows());
    const auto [first, count] = tokens.held();
    tokens.ids = upload(std::span<const int64_t>(ids_).subspan(first, count), options_.device);
    tokens.dropout_keys = DropoutKeys(std::move(keys_), options_.device, first);
    tokens.noise_keys = DropoutKeys(std::move(noise_keys_), options_.device, first);
    if (tokens.shared) tokens.own_positions = tokens.sequences.positions().narrow(0, first, count);
    return tokens;
  }

 private:
  const BatchOptions& options_;
  std::vector<int64_t> ids_, lengths_;
  std::vector<uint64_t> keys_, noise_keys_;
};

// Keeps the labels of the rows that this rank holds, and numbers those rows from its first.
void keep_held_labels(const ops::Range& held, std::vector<int64_t>& rows, std::vector<int64_t>& labels) {
  const auto begin = std::ranges::lower_bound(rows, held.first),
             end = std::ranges::lower_bound(rows, held.first + held.count);
  labels = {labels.begin() + (begin - rows.begin()), labels.begin() + (end - rows.begin())};
  rows = {begin, end};
  for (int64_t& row : rows) row -= held.first;
}

// Numbers the pooled rows from this rank's first, and returns which of them other ranks hold.
at::Tensor mark_pooled_elsewhere(const ops::Range& held, std::vector<int64_t>& rows, at::Device device) {
  std::vector<int64_t> elsewhere;
  for (int64_t& row : rows) {
    const int64_t own = row - held.first;
    row = std::clamp<int64_t>(own, 0, held.count - 1);
    elsewhere.push_back(row == own ? 0 : 1);
  }
  return upload(elsewhere, device).to(at::kBool).unsqueeze(1);
}

Batch make_classifier_batch(const Classifier& classifier, const Dataset& data,
                            std::span<const int64_t> records, const BatchOptions& options) {
  TokensBuilder source(options);
  std::vector<Example> examples;
  std::vector<int64_t> pooled_rows;
  std::vector<uint64_t> pooled_keys;
  for (const int64_t record : records) {
    const Example& example = examples.emplace_back(data.example(record, options.draw));
    int64_t first = 0;
    for (const int64_t length :
         example.lengths.empty() ? std::vector{std::ssize(example.source)} : example.lengths) {
      const int64_t position =
          first + classifier.pooled_position(std::span(example.source).subspan(first, length));
      pooled_rows.push_back(source.rows() + position);
      // The position is inverted so that the key differs from that of every token.
      if (options.dropout_key) pooled_keys.push_back(derive(derive(*options.dropout_key, record), ~position));
      first += length;
    }
    source.add(record, example.source, example.lengths);
  }
  const StepCounts counts{std::ssize(records), source.rows(), std::ssize(records)};
  Tokens tokens = std::move(source).tokens();
  const at::Tensor elsewhere =
      tokens.shared ? mark_pooled_elsewhere(tokens.held(), pooled_rows, options.device) : at::Tensor();
  return {.source = std::move(tokens),
          .predicting_rows = upload(pooled_rows, options.device),
          .step = counts,
          .loss_scale = options.loss_scale,
          .loss = options.loss,
          .examples = std::move(examples),
          .pooled_dropout_keys = DropoutKeys(std::move(pooled_keys), options.device),
          .sharing_ranks = options.group.size(),
          .pooled_elsewhere = elsewhere};
}

}  // namespace

Batch make_batch(const Model& model, const Dataset& data, std::span<const int64_t> records,
                 const BatchOptions& options) {
  if (model.classifier) return make_classifier_batch(*model.classifier, data, records, options);
  TokensBuilder source(options), target(options);
  std::vector<Example> examples;
  std::vector<int64_t> labels, labelled_rows;
  for (const int64_t record : records) {
    const Example& example = examples.emplace_back(data.example(record, options.draw));
    for (int64_t i = 0; i < std::ssize(example.labels); ++i) {
      if (example.labels[i] == kNoLabel) continue;
      labels.push_back(example.labels[i]);
      labelled_rows.push_back(source.rows() + i);
    }
    source.add(record, example.source, example.lengths);
    if (example.target.empty()) continue;
    labels.insert(labels.end(), example.target.begin(), example.target.end());
    std::vector<int32_t> shifted{model.decoder_start_token};
    shifted.insert(shifted.end(), example.target.begin(), example.target.end() - 1);
    target.add(record, shifted);
  }
  const StepCounts counts{std::ssize(records), source.rows() + target.rows(), std::ssize(labels)};
  Batch batch{.source = std::move(source).tokens(),
              .step = counts,
              .loss_scale = options.loss_scale,
              .loss = options.loss,
              .examples = std::move(examples),
              .sharing_ranks = options.group.size()};
  if (batch.source.shared) keep_held_labels(batch.source.held(), labelled_rows, labels);
  batch.has_labels = !labels.empty();
  if (!batch.has_labels) labels = labelled_rows = {0};
  if (target.rows() > 0) batch.target = std::move(target).tokens();
  if (!labelled_rows.empty()) batch.predicting_rows = upload(labelled_rows, options.device);
  batch.labels = upload(labels, options.device);
  return batch;
}

StepBatches make_step(const Model& model, const Dataset& data, std::span<const int64_t> records,
                      const Share& share, const BatchOptions& options) {
  StepCounts counts{.records = std::ssize(records)};
  // Each question about a record is a read, so the step is counted while its records are dealt.
  const ExampleCost count_and_cost = [&, flops = example_flops(model.dimensions, data)](
                                         int64_t record, const BatchShape& shape) {
    counts.labels += data.label_count(record, options.draw);
    counts.tokens += shape.tokens();
    return flops(record, shape);
  };
  const auto shares =
      distribute_examples(data, records, share.rank, share.ranks, share.micro_batches, share.micro_size,
                          share.fits, count_and_cost, &counts.micro_batches);
  StepBatches step{.tokens = counts.tokens};
  int64_t my_tokens = 0;
  for (const auto& some : shares) {
    if (some.empty()) {
      step.mine.emplace_back();
      continue;
    }
    const auto batch = std::make_shared<Batch>(make_batch(model, data, some, options));
    step.flops += batch_flops(model.dimensions, *batch);
    batch->step = counts;
    if (options.router_aux_loss_coef)
      batch->balancing = std::make_shared<Balancing>(*options.router_aux_loss_coef);
    step.mine.push_back(batch);
    for (const int64_t record : some) my_tokens += data.extent(record).tokens();
  }
  if (my_tokens > 0) step.flops *= static_cast<double>(step.tokens) / static_cast<double>(my_tokens);
  return step;
}

}  // namespace strain
