// The names in a PEFT folder, which holds a LoRA adapter without its base model.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "trainer/formats/safetensors.h"
#include "trainer/io/input_file.h"

namespace strain {

constexpr const char* kAdapterConfigFile = "adapter_config.json";
constexpr const char* kAdapterWeightsFile = "adapter_model.safetensors";
constexpr const char* kTorchAdapterWeightsFile = "adapter_model.bin";

// Only strain writes these two. The first is the config.json that the adapter was trained with; under that
// name it would make transformers look for a whole model in the folder. The second identifies the base model.
constexpr const char* kTrainedConfigFile = "trained_config.json";
constexpr const char* kBaseModelFile = "base_model.json";

// A tensor's name is this prefix, followed by its name in the base model or by a module and one of the
// suffixes.
constexpr std::string_view kPeftPrefix = "base_model.model.";
constexpr std::string_view kPeftSuffixA = ".lora_A.weight", kPeftSuffixB = ".lora_B.weight";

// The ends of the names of the two parameters that hold the matrices of a layer's experts.
constexpr std::string_view kExpertsGateUp = ".experts.gate_up_proj", kExpertsDown = ".experts.down_proj";

inline bool names_experts(std::string_view target) {
  return target.ends_with(kExpertsGateUp) || target.ends_with(kExpertsDown);
}

// Returns whether a name has an expert's number, as "model.layers.0.mlp.experts.7.up_proj.weight" does.
inline bool is_of_one_expert(std::string_view name) {
  constexpr std::string_view kModule = ".experts.";
  const size_t at = name.find(kModule);
  return at != name.npos && name.find_first_of("0123456789", at) == at + kModule.size();
}

// A target is a module's path, or the name of one of the experts' parameters. Returns the module under which
// a file has the A and B of one of the `adapted` targets. PEFT wraps the experts' module once for each of its
// parameters that it adapts, and gate_up_proj's wrapper is the inner one.
inline std::string adapter_module(const std::string& target, const std::set<std::string>& adapted) {
  if (!names_experts(target)) return target;
  std::string module = target.substr(0, target.rfind('.'));
  if (target.ends_with(kExpertsGateUp) && adapted.contains(module + ".down_proj")) module += ".base_layer";
  return module;
}

// The head of a causal model. PEFT gives it a copy of its own if it is tied and either side of the tie
// trains.
constexpr const char* kCausalHead = "lm_head.weight";

inline bool has_adapter_weights(const std::filesystem::path& folder) {
  return is_present(folder / kAdapterWeightsFile) || is_present(folder / kTorchAdapterWeightsFile);
}

inline bool is_adapter_folder(const std::filesystem::path& folder) {
  return is_present(folder / kAdapterConfigFile) && (has_adapter_weights(folder) || !has_weights(folder));
}

}  // namespace strain
