#include "trainer/config/unknown_key.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "trainer/config/spelling.h"

namespace strain::config {
namespace {

using KeyPair = std::pair<std::string_view, std::string_view>;

// Each pair is a name that people write, and DeepSpeed's name for the same setting.
constexpr std::array kKeySynonyms = std::to_array<KeyPair>({
    {"epsilon", "eps"},
    {"float16", "fp16"},
    {"learning_rate", "lr"},
    {"max_grad_norm", "gradient_clipping"},
    {"num_warmup_steps", "warmup_num_steps"},
    {"per_device_train_batch_size", "train_micro_batch_size_per_gpu"},
    {"total_steps", "total_num_steps"},
    {"train_micro_batch_size", "train_micro_batch_size_per_gpu"},
    {"warmup_steps", "warmup_num_steps"},
    {"zero_stage", "stage"},
});

// No key of a similar name does what these ask for.
constexpr std::array kKeyAdvice = std::to_array<KeyPair>({
    {"dtype", "Set the precision with bf16.enabled or fp16.enabled."},
    {"gradient_checkpointing", "Use the flag --gradient_checkpointing."},
});

// Splits "a.b.c" into "a.b." and "c".
std::pair<std::string, std::string> section_and_key(const std::string& path) {
  const size_t start = path.rfind('.') + 1;
  return {path.substr(0, start), path.substr(start)};
}

std::string suggest_key(const std::string& name, const std::string& its_section, const std::string& section) {
  if (its_section == section) return fmt::format("Did you mean {}?", name);
  if (its_section.empty()) return fmt::format("Did you mean {} at the top level?", name);
  return fmt::format("Did you mean {} inside {}?", name, its_section.substr(0, its_section.size() - 1));
}

}  // namespace

std::string advice_on_unknown_key(const std::string& section, const std::string& key,
                                  const std::set<std::string>& known) {
  if (known.contains(section +
                     key)) {  // The key is a dotted path, which has to be written as nested objects.
    const auto [its_section, name] = section_and_key(section + key);
    return suggest_key(name, its_section, section);
  }
  if (const auto* advice = std::ranges::find(kKeyAdvice, key, &KeyPair::first); advice != kKeyAdvice.end()) {
    return std::string(advice->second);
  }

  // A key may be nested too deeply or not deeply enough. Unrelated sections are not searched, because there
  // the same name means something else: "stages" in zero_optimization is not pipeline.stages.
  std::map<std::string, std::vector<std::string>> sections_of;
  std::vector<std::string> in_section, related;
  for (const std::string& path : known) {
    const auto [its_section, name] = section_and_key(path);
    if (!its_section.starts_with(section) && !section.starts_with(its_section)) continue;
    if (its_section == section) in_section.push_back(name);
    if (!sections_of.contains(name)) related.push_back(name);
    sections_of[name].push_back(its_section);
  }
  const auto* synonym = std::ranges::find(kKeySynonyms, key, &KeyPair::first);
  const std::string wanted = synonym == kKeySynonyms.end() ? key : std::string(synonym->second);
  std::optional<std::string> name =
      sections_of.contains(wanted) ? wanted : correct_spelling(wanted, in_section);
  if (!name) name = correct_spelling(wanted, related);
  if (name && std::ranges::count(in_section, *name) > 0) return suggest_key(*name, section, section);
  if (name && sections_of[*name].size() == 1) return suggest_key(*name, sections_of[*name].front(), section);
  return "See strain-config(5) for the keys that strain reads.";
}

}  // namespace strain::config
