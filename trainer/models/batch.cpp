#include "trainer/models/batch.h"

#include "trainer/data/sampler.h"
#include "trainer/kernels/random.h"

namespace strain {
namespace {

// One side of a micro-batch, record by record.
class Side {
 public:
  explicit Side(const BatchOptions& options) : options_(options) {}

  void add(int64_t record, std::span<const int32_t> ids, std::span<const int64_t> lengths = {}) {
    ids_.insert(ids_.end(), ids.begin(), ids.end());
    lengths_.insert(lengths_.end(), lengths.begin(), lengths.end());
    if (lengths.empty()) lengths_.push_back(std::ssize(ids));
    for (size_t position = 0; options_.dropout_key && position < ids.size(); ++position) {
      keys_.push_back(derive(derive(*options_.dropout_key, record), position));
    }
  }

  int64_t rows() const { return std::ssize(ids_); }
  Tokens tokens() && {
    return {Sequences(lengths_, options_.device), upload(ids_, options_.device),
            DropoutKeys(std::move(keys_), options_.device)};
  }

 private:
  const BatchOptions& options_;
  std::vector<int64_t> ids_, lengths_;
  std::vector<uint64_t> keys_;
};

double flops_of(const Dimensions& model, const Batch& batch) {
  double flops = label_flops(model) * static_cast<double>(batch.labels.numel());
  for (int64_t i = 0; i < batch.source.sequences.count(); ++i) {
    flops += sequence_flops(model, batch.source.sequences.length(i),
                            batch.target ? batch.target->sequences.length(i) : 0);
  }
  return flops;
}

}  // namespace

Batch make_batch(const Model& model, const Dataset& data, std::span<const int64_t> records,
                 const BatchOptions& options) {
  Side source(options), target(options);
  std::vector<int64_t> labels, labelled_rows;
  for (const int64_t record : records) {
    Example example = data.example(record, options.draw);
    for (int64_t i = 0; i < std::ssize(example.labels); ++i) {
      if (example.labels[i] == kNoLabel) continue;
      labels.push_back(example.labels[i]);
      labelled_rows.push_back(source.rows() + i);
    }
    source.add(record, example.source, example.lengths);
    if (example.target.empty()) continue;
    labels.insert(labels.end(), example.target.begin(), example.target.end());
    example.target.insert(example.target.begin(), model.decoder_start_token);
    example.target.pop_back();
    target.add(record, example.target);
  }
  Batch batch{.source = std::move(source).tokens(), .loss_scale = options.loss_scale};
  // Masking can leave a micro-batch without labels. One that counts for nothing spares the ops empty
  // matrices.
  if (labels.empty()) {
    labels = labelled_rows = {0};
    batch.loss_scale = 0;
  }
  if (target.rows() > 0) batch.target = std::move(target).tokens();
  if (!labelled_rows.empty()) batch.predicting_rows = upload(labelled_rows, options.device);
  batch.labels = upload(labels, options.device);
  return batch;
}

StepBatches make_step(const Model& model, const Dataset& data, std::span<const int64_t> records,
                      const Share& share, BatchOptions options) {
  StepBatches step;
  int64_t labels = 0;
  for (const int64_t record : records) {
    labels += data.label_count(record, options.draw);
    step.tokens += data.extent(record).tokens();
  }
  options.loss_scale /= static_cast<double>(std::max<int64_t>(labels, 1));
  int64_t my_tokens = 0;
  for (const auto& some :
       deal(data, records, share.rank, share.ranks, share.micro_batches, share.micro_size, share.fits)) {
    step.mine.push_back(some.empty() ? nullptr
                                     : std::make_shared<Batch>(make_batch(model, data, some, options)));
    for (const int64_t record : some) my_tokens += data.extent(record).tokens();
    if (!some.empty()) step.flops += flops_of(model.dimensions, *step.mine.back());
  }
  if (my_tokens > 0) step.flops *= static_cast<double>(step.tokens) / static_cast<double>(my_tokens);
  return step;
}

}  // namespace strain
