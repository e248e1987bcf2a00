// PEFT's adapter_config.json.
#pragma once

#include <cmath>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "trainer/models/fields.h"

namespace strain {

constexpr const char* kClassifierTaskType = "SEQ_CLS";

// The defaults are TRL's.
struct AdapterConfig {
  int64_t rank = 16;
  double alpha = 32, dropout = 0.05;
  bool use_rslora = false;
  bool fan_in_fan_out = false;  // the adapted matrices are stored as [in, out]
  std::vector<std::string> target_modules;
  bool has_target_pattern = false;  // the one target is a regular expression
  std::vector<std::string> target_parameters, modules_to_save;
  // These replace the rank and alpha of each gate_up_proj. PEFT doubles both if the targets name its two
  // halves.
  std::optional<int64_t> gate_up_rank;
  std::optional<double> gate_up_alpha;
  std::string task_type;             // empty where PEFT has none, as for a masked language model
  std::string base_model, revision;  // either may be empty
  Fields stored{""};                 // the file that this was read from, whose other keys are written back

  int64_t rank_of(std::string_view target) const;

  // Without a target, it returns the scale of all but gate_up_proj.
  double scale(std::string_view target = {}) const;
};

// Refuses, by name, every setting that would change the result and that strain lacks.
AdapterConfig read_adapter_config(const std::filesystem::path& file);

// `architecture` is transformers' class, which PEFT needs if there is no task type.
std::string adapter_config_text(const AdapterConfig& config, const std::string& architecture);

// PEFT's rule for names: `name` is the module's whole path, or its end after a dot.
bool names_module(std::string_view name, std::string_view path);

}  // namespace strain
