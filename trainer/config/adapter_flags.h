#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace strain {

// The flags of LoRA. A setting that is not given comes from the adapter that the run starts from, if there is
// one, and is otherwise TRL's default.
struct AdapterFlags {
  bool use_peft = false;
  bool merges = false;  // the command trains all weights, so it merges any adapter that it is given
  std::optional<int64_t> rank;
  std::optional<double> alpha, dropout;
  std::optional<bool> use_rslora;
  std::vector<std::string> target_modules, target_parameters, modules_to_save;
  std::string task_type;
};

}  // namespace strain
