#include "trainer/cli/held_out.h"

#include <ATen/core/grad_mode.h>

#include "trainer/models/batch.h"
#include "trainer/zero/pass.h"
#include "trainer/zero/tally.h"

namespace strain {

double held_out_loss(const Dataset& data, int64_t batch_size, const Model& model, Parameters& parameters,
                     Device& device, Communicator& communicator) {
  int64_t labels = 0;
  for (int64_t record = 0; record < data.size(); ++record) labels += std::ssize(data[record].target);
  const BatchOptions options{torch_device(device), model.decoder_start_token,
                             1 / static_cast<double>(labels)};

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
      pass.emplace(model, batch.emplace(make_batch(data, records, options)), /*recompute=*/false);
    for (size_t block = 0; block < model.blocks.size(); ++block) {
      const size_t unit = model.blocks[block].unit;
      for (const size_t needed : {unit, next_unit(model, block, 1)}) parameters.gather(needed, communicator);
      if (!pass) continue;
      lease(device.compute(), {&parameters.slot(unit)},
            [&] { pass->forward(block, parameters.weights()[unit]); });
    }
    if (pass) tally.add_loss(pass->loss());
  }
  return tally.collect(nullptr).loss;
}

}  // namespace strain
