#include "trainer/config/plan_choice.h"

#include <fmt/core.h>

#include "trainer/config/words.h"

namespace strain {
namespace {

std::string recomputation_text(int64_t recomputed, int64_t layer_count) {
  if (recomputed == 0) return "no recomputation";
  if (recomputed >= layer_count) return "all layers recomputed";
  return fmt::format("{} of {} layers recomputed", recomputed, layer_count);
}

std::string offload_text(const PlanChoice& choice) {
  std::vector<std::string> places;
  for (const Offload place : {Offload::kCpu, Offload::kNvme}) {
    std::vector<std::string> offloaded;
    if (choice.optimizer == place) offloaded.emplace_back("optimizer");
    if (choice.parameters == place) offloaded.emplace_back("parameters");
    if (choice.offloads_activations && place == Offload::kCpu) offloaded.emplace_back("activations");
    if (offloaded.empty()) continue;
    places.push_back(fmt::format("{} offloaded to {}", config::join_as_prose(offloaded, "and"),
                                 place == Offload::kCpu ? "the host" : "NVMe"));
  }
  return places.empty() ? "no offload" : config::join(places);
}

}  // namespace

PlanChoice choice_of(const Settings& settings) {
  const ZeroSettings& zero = settings.zero;
  return {zero.stage,
          zero.shard_size,
          zero.optimizer,
          zero.parameters,
          settings.activations.recomputed_layers,
          settings.activations.offload};
}

Settings with_choice(Settings settings, const OpenChoices& open, const PlanChoice& choice) {
  ZeroSettings& zero = settings.zero;
  if (open.stage) zero.stage = choice.stage;
  if (open.shard_size) zero.shard_size = choice.shard_size;
  if (open.optimizer_offload) zero.optimizer = choice.optimizer;
  if (open.parameter_offload) {
    zero.parameters = choice.parameters;
    zero.parameter_folder = choice.parameters == Offload::kNvme ? zero.optimizer_folder : "";
  }
  if (open.recomputed_layers) settings.activations.recomputed_layers = choice.recomputed_layers;
  if (open.activation_offload) settings.activations.offload = choice.offloads_activations;
  return settings;
}

std::vector<std::string> names_of(const OpenChoices& open) {
  std::vector<std::string> names;
  for (const auto& [is_open, name] :
       {std::pair{open.stage, "zero_stage"},
        {open.shard_size, "zero_shard_size"},
        {open.optimizer_offload, "offload_optimizer"},
        {open.parameter_offload, "offload_param"},
        {open.recomputed_layers && !open.recomputes_before_splitting, "gradient_checkpointing"},
        {open.recomputed_layers, "recompute_layers"},
        {open.activation_offload, "activation_offloading"}}) {
    if (is_open) names.emplace_back(name);
  }
  return names;
}

std::string plan_text(const Settings& settings, int64_t layer_count) {
  return fmt::format("ZeRO stage {}, {}, {}", config::stage_text(settings.zero),
                     recomputation_text(settings.activations.recomputed_layers, layer_count),
                     offload_text(choice_of(settings)));
}

}  // namespace strain
