#include "trainer/memory/advice.h"

#include <fmt/core.h>

#include "trainer/config/words.h"

namespace strain {

std::optional<Settings> cheapest_fit(const Model& model, PlanRequest request, const PlanFits& fits) {
  Settings& settings = request.whole.settings;
  request.open = {true, true, true, true, true, true};
  settings = with_choice(settings, request.open, {});
  if (auto found = fastest_plan(model, request, fits)) return found;
  request.open.optimizer_offload = false;
  settings.zero.optimizer = Offload::kNvme;
  // A plan counts a store's bytes as disk space only if the store has a folder. No file is made here, so any
  // folder will do.
  settings.zero.optimizer_folder = ".";
  return fastest_plan(model, request, fits);
}

std::string changes_between(const Model& model, const PlanRequest& run, const Settings& to) {
  const int64_t layers = layer_count(model.dimensions);
  const OpenChoices& open = run.open;
  const PlanChoice was = choice_of(run.whole.settings), is = choice_of(to);
  // No flag sets the parameters' place, but --offload moves those that the configuration offloads.
  const bool sets_offload =
      is.optimizer != was.optimizer && (!open.optimizer_offload || is.optimizer == Offload::kNvme);
  const Offload moved = sets_offload && was.parameters != Offload::kNone ? is.optimizer : was.parameters;
  const bool needs_key = !open.parameter_offload && is.stage == 3 && is.parameters != moved;

  std::vector<std::string> flags;
  // Stage 0 runs as stage 1.
  if (open.stage ? needs_key : is.stage != std::max(was.stage, 1))
    flags.push_back(fmt::format("--zero_stage {}", is.stage));
  if (!open.shard_size && is.shard_size != was.shard_size)
    flags.push_back(fmt::format("--zero_shard_size {}", is.shard_size.value_or(run.whole.ranks)));
  if (sets_offload) flags.push_back(fmt::format("--offload {}", config::name_of(is.optimizer)));
  if (!open.recomputed_layers && is.recomputed_layers != std::min(was.recomputed_layers, layers)) {
    if (was.recomputed_layers == 0) flags.emplace_back("--gradient_checkpointing");
    flags.push_back(fmt::format("--recompute_layers {}", is.recomputed_layers));
  }
  if (!open.activation_offload && is.offloads_activations != was.offloads_activations)
    flags.push_back(fmt::format("--activation_offloading {}", is.offloads_activations));
  if (needs_key) {
    flags.push_back(
        fmt::format(R"({}"offload_param": {{"device": "{}"}} in the configuration's zero_optimization)",
                    flags.empty() ? "" : "and ", config::name_of(is.parameters)));
  }
  return config::join(flags, " ");
}

}  // namespace strain
