#include "trainer/memory/advice.h"

#include <fmt/core.h>

#include <algorithm>

#include "trainer/config/words.h"

namespace strain {
namespace {

using enum Offload;

// Returns the ZeRO settings, fastest first, that offload as far as `slowest`. Stage 0 is left out because
// strain runs it as stage 1.
std::vector<ZeroSettings> zero_settings_with(Offload slowest) {
  if (slowest == kNone) return {{1}, {2}, {3}};
  if (slowest == kCpu) return {{2, kCpu}, {3, kCpu}, {3, kCpu, kCpu}};
  // A plan counts a store's bytes as disk space only if the store has a folder. No file is made here, so any
  // folder will do.
  return {{2, kNvme, kNone, "."}, {3, kNvme, kNone, "."}, {3, kNvme, kNvme, ".", "."}};
}

std::optional<Scenario> cheapest_at_batch_size(const Model& model, const Scenario& trial,
                                               const AvailableMemory& available) {
  for (const Offload slowest : {kNone, kCpu, kNvme}) {
    for (const int64_t layers : {trial.settings.activations.recomputed_layers, kAllLayers}) {
      for (const ZeroSettings& zero : zero_settings_with(slowest)) {
        Scenario placed = trial;
        placed.settings.zero = zero;
        placed.settings.zero.shard_size = trial.settings.zero.shard_size;
        placed.settings.activations.recomputed_layers = layers;
        if (fits(needs_of(model, placed), placed.backend.on_gpu, available)) return placed;
      }
    }
  }
  return std::nullopt;
}

int64_t smallest_prime_factor(int64_t number) {
  for (int64_t factor = 2; factor * factor <= number; ++factor) {
    if (number % factor == 0) return factor;
  }
  return number;
}

}  // namespace

std::optional<Scenario> cheapest_fit(const Model& model, const Scenario& wanted,
                                     const AvailableMemory& available) {
  for (Scenario trial = wanted;;) {
    if (auto found = cheapest_at_batch_size(model, trial, available)) return found;
    BatchSettings& batch = trial.settings.batch;
    if (batch.micro_size == 1 || trial.splits_steps) return std::nullopt;
    const int64_t factor = smallest_prime_factor(batch.micro_size);
    batch.micro_size /= factor;
    batch.accumulation *= factor;
    BatchShape& shape = trial.training;
    shape = BatchShape::up_to(std::min(shape.sequences, batch.micro_size), shape.source.longest,
                              shape.target.longest);
  }
}

std::string changes_between(const Settings& from, const Settings& to) {
  std::string text =
      fmt::format("--zero_stage {} --offload {}", to.zero.stage, config::name_of(to.zero.optimizer));
  if (to.activations.recomputed_layers > 0) text += " --gradient_checkpointing";
  if (to.batch.micro_size != from.batch.micro_size) {
    text += fmt::format(" --per_device_train_batch_size {} --gradient_accumulation_steps {}",
                        to.batch.micro_size, to.batch.accumulation);
  }
  // No flag turns parameter offload on, or turns it off while optimizer offload stays on. Those changes need
  // the configuration file.
  const bool offloaded = to.zero.parameters != kNone;
  if (offloaded ? from.zero.parameters == kNone
                : from.zero.parameters != kNone && to.zero.stage == 3 && to.zero.optimizer != kNone) {
    text +=
        fmt::format(R"(, with "offload_param": {{"device": "{}"}} in the configuration's zero_optimization)",
                    config::name_of(to.zero.parameters));
  }
  return text;
}

}  // namespace strain
