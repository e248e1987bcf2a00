#include "trainer/pretrained/adapter_config.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "runtime/error.h"

namespace strain {
namespace {

// The adapter's tensors show which modules the first three have selected. The others matter only when an
// adapter is created, or only together with a setting that is refused.
constexpr std::array kHarmlessAdapterKeys{
    "exclude_modules", "layers_to_transform", "layers_pattern", "auto_mapping",      "eva_config",
    "inference_mode",  "megatron_core",       "peft_version",   "qalora_group_size", "runtime_config"};

void require_setting(const Fields& fields, const std::string& key,
                     std::initializer_list<std::string_view> accepted) {
  if (std::ranges::any_of(accepted, [&](std::string_view json) { return fields.is_unset_or(key, json); }))
    return;
  throw Error(
      "{}: \"{:.100}\" is {:.200}, which strain does not implement. Merge the adapter with PEFT's "
      "merge_and_unload(), and use the merged model.",
      fields.origin(), key, fields.shown(key));
}

// PEFT adds settings in every release, and each is off by default. So any key that is not known must be off.
void refuse_other_settings(const Fields& fields) {
  require_setting(fields, "bias", {R"("none")"});
  // The other methods, such as PiSSA, change the base model's weights when they create the adapter.
  require_setting(fields, "init_lora_weights",
                  {"true", "false", R"("gaussian")", R"("eva")", R"("orthogonal")"});
  for (const std::string& key : fields.keys()) {
    if (!fields.was_read(key) && std::ranges::count(kHarmlessAdapterKeys, key) == 0)
      require_setting(fields, key, {"false", "{}", "[]"});
  }
}

}  // namespace

AdapterConfig read_adapter_config(const std::filesystem::path& file) {
  const Fields fields = Fields::read(file, "the adapter's configuration");
  require_setting(fields, "peft_type", {R"("LORA")"});
  // The fallbacks are PEFT's.
  AdapterConfig config{.rank = fields.integer("r", 8, 1, 65536),
                       .alpha = fields.real("lora_alpha", 8, 1e-9, 1e9),
                       .dropout = fields.real("lora_dropout", 0, 0, 0.99),
                       .use_rslora = fields.flag("use_rslora", false),
                       .fan_in_fan_out = fields.flag("fan_in_fan_out", false),
                       .target_modules = fields.texts("target_modules"),
                       .has_target_pattern = fields.shown("target_modules").starts_with('"'),
                       .modules_to_save = fields.texts("modules_to_save"),
                       .task_type = fields.text("task_type", ""),
                       .base_model = fields.text("base_model_name_or_path", ""),
                       .revision = fields.text("revision", ""),
                       .stored = fields};
  refuse_other_settings(fields);
  return config;
}

std::string adapter_config_text(const AdapterConfig& config, const std::string& architecture) {
  using nlohmann::json;
  const auto unless_empty = [](const auto& value) { return value.empty() ? json() : json(value); };
  const json settings{
      {"peft_type", "LORA"},
      {"task_type", unless_empty(config.task_type)},
      {"auto_mapping", config.task_type.empty()
                           ? json{{"base_model_class", architecture}, {"parent_library", "transformers"}}
                           : json()},
      {"base_model_name_or_path", unless_empty(config.base_model)},
      {"revision", unless_empty(config.revision)},
      {"r", config.rank},
      {"lora_alpha",
       config.alpha == std::floor(config.alpha) ? json(std::llround(config.alpha)) : json(config.alpha)},
      {"lora_dropout", config.dropout},
      {"use_rslora", config.use_rslora},
      {"fan_in_fan_out", config.fan_in_fan_out},
      {"bias", "none"},
      {"inference_mode", true},
      {"target_modules",
       config.has_target_pattern ? json(config.target_modules.front()) : unless_empty(config.target_modules)},
      {"modules_to_save", unless_empty(config.modules_to_save)}};
  Fields fields = config.stored.clone();
  for (const auto& item : settings.items())
    fields.set(item.key(), item.value().dump(-1, ' ', false, json::error_handler_t::replace));
  return fields.dump();
}

bool names_module(std::string_view name, std::string_view path) {
  return path.ends_with(name) && (path.size() == name.size() || path[path.size() - name.size() - 1] == '.');
}

}  // namespace strain
