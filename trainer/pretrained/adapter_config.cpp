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

// This is the one key of "rank_pattern" and "alpha_pattern" that strain reads. PEFT adds it by itself.
constexpr const char* kGateUpPattern = R"(.*\.gate_up_proj)";

void require_setting(const Fields& fields, const std::string& key,
                     std::initializer_list<std::string_view> accepted) {
  if (std::ranges::any_of(accepted, [&](std::string_view json) { return fields.is_unset_or(key, json); }))
    return;
  throw Error(
      "{}: \"{:.100}\" is {:.200}, which strain does not implement. Merge the adapter with PEFT's "
      "merge_and_unload(), and use the merged model.",
      fields.origin(), key, fields.shown(key));
}

Fields read_pattern(const Fields& fields, const std::string& key) {
  Fields pattern = fields.child(key);
  if (pattern.keys() != std::vector<std::string>{kGateUpPattern}) require_setting(fields, key, {"{}"});
  return pattern;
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

int64_t AdapterConfig::rank_of(std::string_view target) const {
  return names_module("gate_up_proj", target) ? gate_up_rank.value_or(rank) : rank;
}

double AdapterConfig::scale(std::string_view target) const {
  const auto divisor = static_cast<double>(rank_of(target));
  return (names_module("gate_up_proj", target) ? gate_up_alpha.value_or(alpha) : alpha) /
         (use_rslora ? std::sqrt(divisor) : divisor);
}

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
                       .target_parameters = fields.texts("target_parameters"),
                       .modules_to_save = fields.texts("modules_to_save"),
                       .task_type = fields.text("task_type", ""),
                       .base_model = fields.text("base_model_name_or_path", ""),
                       .revision = fields.text("revision", ""),
                       .stored = fields};
  if (const Fields ranks = read_pattern(fields, "rank_pattern"); ranks.has(kGateUpPattern))
    config.gate_up_rank = ranks.integer(kGateUpPattern, 0, 1, 131072);
  if (const Fields alphas = read_pattern(fields, "alpha_pattern"); alphas.has(kGateUpPattern))
    config.gate_up_alpha = alphas.real(kGateUpPattern, 0, 1e-9, 2e9);
  refuse_other_settings(fields);
  return config;
}

std::string adapter_config_text(const AdapterConfig& config, const std::string& architecture) {
  using nlohmann::json;
  const auto unless_empty = [](const auto& value) { return value.empty() ? json() : json(value); };
  const auto number = [](double value) {
    return value == std::floor(value) ? json(std::llround(value)) : json(value);
  };
  json settings{{"peft_type", "LORA"},
                {"task_type", unless_empty(config.task_type)},
                {"auto_mapping", config.task_type.empty() ? json{{"base_model_class", architecture},
                                                                 {"parent_library", "transformers"}}
                                                          : json()},
                {"base_model_name_or_path", unless_empty(config.base_model)},
                {"revision", unless_empty(config.revision)},
                {"r", config.rank},
                {"lora_alpha", number(config.alpha)},
                {"lora_dropout", config.dropout},
                {"use_rslora", config.use_rslora},
                {"fan_in_fan_out", config.fan_in_fan_out},
                {"bias", "none"},
                {"inference_mode", true},
                {"target_modules", config.has_target_pattern ? json(config.target_modules.front())
                                                             : unless_empty(config.target_modules)},
                {"modules_to_save", unless_empty(config.modules_to_save)}};
  if (!config.target_parameters.empty()) {
    settings["target_parameters"] = config.target_parameters;
    // PEFT would replace null with the family's default targets.
    if (config.target_modules.empty()) settings["target_modules"] = json::array();
  }
  if (config.gate_up_rank) settings["rank_pattern"][kGateUpPattern] = *config.gate_up_rank;
  if (config.gate_up_alpha) settings["alpha_pattern"][kGateUpPattern] = number(*config.gate_up_alpha);
  Fields fields = config.stored.clone();
  for (const auto& item : settings.items())
    fields.set(item.key(), item.value().dump(-1, ' ', false, json::error_handler_t::replace));
  return fields.dump();
}

bool names_module(std::string_view name, std::string_view path) {
  return path.ends_with(name) && (path.size() == name.size() || path[path.size() - name.size() - 1] == '.');
}

}  // namespace strain
