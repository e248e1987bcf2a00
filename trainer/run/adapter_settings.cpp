#include "trainer/run/adapter_settings.h"

#include "trainer/pretrained/quantization.h"
#include "trainer/run/recorded_settings.h"

namespace strain {

nlohmann::ordered_json recorded_adapter(const AdapterFlags& flags) {
  return {{"use_peft", flags.use_peft},
          {"lora_r", or_null(flags.rank)},
          {"lora_alpha", or_null(flags.alpha)},
          {"lora_dropout", or_null(flags.dropout)},
          {"use_rslora", flags.use_rslora == true},
          {"lora_target_modules", flags.target_modules},
          {"lora_target_parameters", flags.target_parameters},
          {"lora_modules_to_save", flags.modules_to_save},
          {"lora_task_type", flags.task_type}};
}

std::vector<ComparedSetting> settings_of_adapter(const Pretrained& pretrained) {
  if (!pretrained.adapter) return {};
  std::vector<ComparedSetting> settings{
      {"the base model",
       pretrained.files.weights ? "digest " + pretrained.base_digest.substr(0, 16) : "random",
       pretrained.files.weights_name}};
  const nlohmann::ordered_json recorded = recorded_adapter(pretrained.adapter->as_flags());
  for (const auto& item : recorded.items()) settings.push_back({item.key(), item.value().dump()});
  if (const std::optional<Quantization> held = quantization_of(pretrained.model))
    settings.push_back({"the quantization", held->name()});
  return settings;
}

}  // namespace strain
