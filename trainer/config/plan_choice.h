// The settings that change a run's speed and memory, but not its results. strain chooses those that the user
// has left open.
#pragma once

#include <string>
#include <vector>

#include "trainer/config/settings.h"

namespace strain {

// Says which settings the user has left for strain to choose. They hold their defaults until it has.
struct OpenChoices {
  bool stage = false;
  bool shard_size = false;
  bool optimizer_offload = false;
  bool parameter_offload = false;
  bool recomputed_layers = false;
  bool activation_offload = false;
  // The user has asked for gradient checkpointing, so batches are split only once all layers are recomputed.
  bool recomputes_before_splitting = false;
};

struct PlanChoice {
  int stage = 0;
  std::optional<int> shard_size;
  Offload optimizer = Offload::kNone;
  Offload parameters = Offload::kNone;
  int64_t recomputed_layers = 0;
  bool offloads_activations = false;

  bool operator==(const PlanChoice&) const = default;
};

PlanChoice choice_of(const Settings& settings);

// Returns the settings with each open choice taken from `choice`. The others stay as the user gave them.
Settings with_choice(Settings settings, const OpenChoices& open, const PlanChoice& choice);

// Returns the open choices under the names that they have in JSON, such as "zero_stage".
std::vector<std::string> names_of(const OpenChoices& open);

// Returns a text such as "ZeRO stage 3 in groups of 8 ranks, 5 of 32 layers recomputed, no offload".
std::string plan_text(const Settings& settings, int64_t layer_count);

}  // namespace strain
