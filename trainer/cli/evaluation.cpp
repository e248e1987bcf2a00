#include "trainer/cli/evaluation.h"

#include <ATen/core/grad_mode.h>

#include "trainer/models/batch.h"
#include "trainer/zero/pass.h"
#include "trainer/zero/tally.h"

namespace strain {

Evaluator::Evaluator(const Dataset& data, const Recipe& /*recipe*/, const EvaluationFlags& flags,
                     const Pretrained& pretrained, uint64_t seed)
    : data_(data), flags_(flags), pretrained_(pretrained), seed_(seed) {}

Scores Evaluator::run(Parameters& parameters, Device& device, Communicator& communicator) const {
  const Dataset& data = data_;
  const Model& model = pretrained_.model;
  const int64_t batch_size = flags_.per_device_eval_batch_size;
  int64_t labels = 0;
  for (int64_t record = 0; record < data.size(); ++record) labels += data.label_count(record, seed_);
  const BatchOptions options{torch_device(device), 1 / static_cast<double>(labels), seed_};

  const at::NoGradGuard no_grad;
  Tally tally(device, communicator, 0);
  // A rank that has run out of records still takes part in gathering the weights.
  const int64_t ranks = communicator.size();
  for (int64_t first = 0; first < data.size(); first += batch_size * ranks) {
    std::vector<int64_t> records;
    const int64_t end = std::min(data.size(), first + batch_size * ranks);
    for (int64_t record = first + communicator.rank(); record < end; record += ranks)
      records.push_back(record);
    std::optional<Batch> batch;
    std::optional<Pass> pass;
    if (!records.empty())
      pass.emplace(model, batch.emplace(make_batch(model, data, records, options)), /*recompute=*/false);
    for (size_t block = 0; block < model.blocks.size(); ++block) {
      const size_t unit = model.blocks[block].unit;
      for (const size_t needed : {unit, next_unit(model, block, 1)}) parameters.gather(needed, communicator);
      if (!pass) continue;
      lease(device.compute(), {&parameters.slot(unit)},
            [&] { pass->forward(block, parameters.weights()[unit]); });
    }
    if (pass) tally.add_loss(pass->loss());
  }
  const double loss = tally.collect(nullptr).loss;
  return {{"loss", loss}, {"perplexity", std::exp(loss)}};
}

}  // namespace strain
