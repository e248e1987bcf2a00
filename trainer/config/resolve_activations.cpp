#include "trainer/config/resolve_activations.h"

#include <fmt/core.h>

namespace strain::config {
namespace {

int64_t resolve_recomputed_layers(const EngineFlags& flags, ConfigFile& file) {
  const bool offloads = flags.activation_offloading == true,
             is_forbidden = flags.gradient_checkpointing == false;
  if (is_forbidden && flags.recompute_layers > 0) {
    file.add_mistake(nullptr, fmt::format("--recompute_layers {} contradicts --gradient_checkpointing false. "
                                          "Remove one of them.",
                                          *flags.recompute_layers));
  } else if (offloads && (is_forbidden || flags.recompute_layers == 0)) {
    file.add_mistake(nullptr,
                     fmt::format("--activation_offloading moves the inputs of recomputed layers to the host, "
                                 "but with {} no layer is recomputed. Remove one of the two flags.",
                                 is_forbidden ? "--gradient_checkpointing false" : "--recompute_layers 0"));
  }
  return flags.recompute_layers.value_or(offloads || flags.gradient_checkpointing == true ? kAllLayers : 0);
}

int resolve_sequence_ranks(const EngineFlags& flags, ConfigFile& file, int ranks) {
  const Entry entry = file.read("sequence_parallel_size");
  const auto size = static_cast<int64_t>(
      entry.reconcile(kCount, "--sequence_parallel_size", flags.sequence_parallel_size).value_or(1));
  if (ranks % size == 0) return static_cast<int>(size);
  const std::string fault = fmt::format(
      "does not divide the job's {0} rank{1} into equal groups. Give a divisor "
      "of {0}, or run on a multiple of {2} ranks.",
      ranks, ranks == 1 ? "" : "s", size);
  entry.is_set() ? entry.complain(", which " + fault)
                 : file.add_mistake(nullptr, fmt::format("--sequence_parallel_size {} {}", size, fault));
  return 1;
}

}  // namespace

ActivationSettings resolve_activations(const EngineFlags& flags, ConfigFile& file, int ranks) {
  return {.recomputed_layers = resolve_recomputed_layers(flags, file),
          .offload = flags.activation_offloading == true,
          .sequence_ranks = resolve_sequence_ranks(flags, file, ranks)};
}

}  // namespace strain::config
