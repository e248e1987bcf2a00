// The names in a PEFT folder, which holds a LoRA adapter without its base model.
#pragma once

#include <filesystem>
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
