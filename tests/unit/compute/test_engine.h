#pragma once

#include <map>
#include <numeric>

#include "runtime/job.h"
#include "trainer/models/batch.h"
#include "trainer/zero/engine.h"

namespace strain::test {

// An engine on the host, together with its model, settings and plan.
class TestEngine {
 public:
  TestEngine(Communicator& communicator, Device& device, Model model, Settings settings,
             const WeightSource& weights, Padding padding = Padding::kNone,
             std::vector<std::string> sum_names = {})
      : rank_(communicator.rank()),
        model_(std::move(model)),
        settings_(std::move(settings)),
        plan_(plan_training(model_.units, settings_, communicator.size(), padding)),
        engine_(model_, plan_, settings_, device, communicator, weights, std::move(sum_names)) {}

  // Runs one step on all of `data`. With no key there is no dropout.
  StepResult step(const Dataset& data, std::optional<uint64_t> dropout_key, double loss_factor = 1,
                  const Loss& loss = mean_cross_entropy) {
    std::vector<int64_t> records(data.size());
    std::iota(records.begin(), records.end(), 0);
    const Share share{rank_, plan_.ranks, settings_.batch.accumulation, settings_.batch.micro_size};
    const BatchOptions options{.device = at::kCPU,
                               .loss_scale = loss_factor * engine_.loss_scale(),
                               .dropout_key = dropout_key,
                               .loss = loss};
    return engine_.step(make_step(model_, data, records, share, options).mine, 1);
  }

  std::map<std::string, at::Tensor> tensors(State state) {
    std::map<std::string, at::Tensor> all;
    for (size_t unit = 0; unit < model_.units.size(); ++unit) {
      const at::Tensor flat = engine_.gather(unit, state);
      for (const PlacedTensor& tensor : place_tensors(model_.units[unit], plan_.units[unit])) {
        const at::Tensor& values = all[tensor.spec->name] = flat.new_empty({tensor.spec->numel()});
        for (const ElementRange& range : tensor.element_ranges())
          values.narrow(0, range.first, range.numel).copy_(flat.narrow(0, range.offset, range.numel));
      }
    }
    return all;
  }

  // Returns the number of elements outside the tensors that are not zero.
  int64_t nonzero_padding(State state) {
    int64_t count = 0;
    for (size_t unit = 0; unit < model_.units.size(); ++unit)
      count += engine_.gather(unit, state).count_nonzero().item<int64_t>();
    for (const auto& [name, tensor] : tensors(state)) count -= tensor.count_nonzero().item<int64_t>();
    return count;
  }

 private:
  int rank_;
  Model model_;
  Settings settings_;
  Plan plan_;
  Engine engine_;
};

inline Settings constant_rate(double rate, double beta1) {
  return {.schedule = [=](int64_t, int64_t) { return rate; },
          .betas =
              [=](int64_t) {
                return std::pair{beta1, 0.95};
              }};
}

}  // namespace strain::test
