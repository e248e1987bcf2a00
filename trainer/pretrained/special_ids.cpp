#include "trainer/pretrained/special_ids.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace strain {
namespace {

constexpr std::string_view kPadKey = "pad_token_id", kBosKey = "bos_token_id", kEosKey = "eos_token_id";

std::string id_text(std::optional<int32_t> id) { return id ? std::to_string(*id) : "null"; }

}  // namespace

bool is_special_id_key(std::string_view key) { return key == kPadKey || key == kBosKey || key == kEosKey; }

SpecialIds::SpecialIds(const Tokenizer& tokenizer, IdSource source, Overrides overrides)
    : tokenizer_(tokenizer), source_(source), overrides_(std::move(overrides)) {}

std::vector<std::pair<std::string, std::optional<int32_t>>> SpecialIds::roles() const {
  const TokenRoles& ids = tokenizer_.roles();
  std::vector<std::pair<std::string, std::optional<int32_t>>> all{
      {std::string(kPadKey), ids.pad}, {std::string(kBosKey), ids.bos}, {std::string(kEosKey), ids.eos}};
  std::erase_if(all, [&](const auto& role) { return overrides_key(overrides_, role.first); });
  return all;
}

void SpecialIds::adopt_for_training(Fields& config) const {
  for (const auto& [key, id] : roles()) {
    const bool is_new = id && (source_ == IdSource::kFamily || *id >= tokenizer_.folder_vocabulary_size());
    // transformers cannot run an encoder-decoder without a pad token, and its row trains there like any
    // other.
    const bool is_stale = key == kPadKey && source_ == IdSource::kOtherTokenizer && config.has(key) &&
                          (id || !config.has("decoder_start_token_id"));
    if (is_new || is_stale) config.set(key, id_text(id));
  }
}

void SpecialIds::adopt_for_export(Fields& settings, bool is_generation_config) const {
  const bool is_own = source_ == IdSource::kOwnTokenizer;
  for (const auto& [key, id] : overrides_) {
    if (is_special_id_key(key)) settings.set(key, id);
  }
  for (const auto& [key, id] : roles()) {
    if (!id) {
      // If the key were left out, transformers would take the family's default, which belongs to another
      // tokenizer.
      const bool is_needed = key == kPadKey && settings.has("decoder_start_token_id");
      if (!is_own && !is_needed) settings.set(key, "null");
      continue;
    }
    // A pad token in config.json would freeze its row for whoever trains the model further.
    if (key == kPadKey && is_own && !is_generation_config && !settings.has(key)) continue;
    // Old models use -1 to mean that there is no such token.
    std::vector<int32_t> listed = key == kEosKey && !settings.shown(key).starts_with('-')
                                      ? settings.ids(key, INT32_MAX)
                                      : std::vector<int32_t>();
    if (std::ranges::count(listed, *id) > 0) continue;
    // The model's own EOS tokens stay in the list, beside the tokenizer's.
    listed.insert(listed.begin(), *id);
    settings.set(
        key, is_own && is_generation_config && listed.size() > 1 ? fmt::format("{}", listed) : id_text(id));
  }
}

}  // namespace strain
