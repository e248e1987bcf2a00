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
  for (int64_t next = communicator.rank(); next < data.size();) {
    std::vector<int64_t> records;
    for (; next < data.size() && std::ssize(records) < batch_size; next += communicator.size())
      records.push_back(next);
    const Batch batch = make_batch(data, records, options);
    Pass pass(model, batch, /*recompute=*/false);
    for (size_t block = 0; block < model.blocks.size(); ++block) {
      const size_t unit = model.blocks[block].unit;
      lease(device.compute(), {&parameters.slot(unit)},
            [&] { pass.forward(block, parameters.weights()[unit]); });
    }
    tally.add_loss(pass.loss());
  }
  return tally.collect(nullptr).loss;
}

}  // namespace strain
