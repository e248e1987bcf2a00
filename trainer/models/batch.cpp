#include "trainer/models/batch.h"

#include "trainer/data/sampler.h"
#include "trainer/kernels/random.h"

namespace strain {
namespace {

Tokens make_tokens(std::span<const int64_t> ids, std::span<const int64_t> lengths,
                   std::span<const int64_t> records, const BatchOptions& options) {
  Tokens tokens{Sequences(lengths, options.device), upload(ids, options.device)};
  for (size_t i = 0; options.dropout_key && i < records.size(); ++i) {
    const uint64_t record_key = derive(*options.dropout_key, records[i]);
    for (int64_t position = 0; position < lengths[i]; ++position) {
      tokens.dropout_keys.push_back(derive(record_key, position));
    }
  }
  return tokens;
}

}  // namespace

Batch make_batch(const Model& model, const Dataset& data, std::span<const int64_t> records,
                 const BatchOptions& options) {
  std::vector<int64_t> source, source_lengths, target, target_lengths, labels;
  for (const int64_t record : records) {
    const Example example = data.example(record, options.draw);
    source.insert(source.end(), example.source.begin(), example.source.end());
    source_lengths.push_back(std::ssize(example.source));
    target.push_back(model.decoder_start_token);
    target.insert(target.end(), example.target.begin(), example.target.end() - 1);
    target_lengths.push_back(std::ssize(example.target));
    labels.insert(labels.end(), example.target.begin(), example.target.end());
  }
  return {make_tokens(source, source_lengths, records, options),
          make_tokens(target, target_lengths, records, options), upload(labels, options.device),
          options.loss_scale};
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
  for (const auto& some :
       deal(data, records, share.rank, share.ranks, share.micro_batches, share.micro_size)) {
    step.mine.push_back(some.empty() ? nullptr
                                     : std::make_shared<Batch>(make_batch(model, data, some, options)));
  }
  return step;
}

}  // namespace strain
