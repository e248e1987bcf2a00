#include "trainer/tokenizer/files/class_overrides.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "trainer/tokenizer/files/stage_json.h"
#include "trainer/tokenizer/models/model.h"
#include "trainer/tokenizer/pipeline/stages.h"
#include "trainer/tokenizer/pipeline/step_limits.h"

namespace strain::text {
namespace {

using nlohmann::json;

// The replacement stages, under their keys in tokenizer.json. It is nullopt if the class does not match the
// file.
using Stages = std::optional<json>;

// Pairs each of BertTokenizer's settings with its key in the normalizer.
constexpr std::array kBertSettings{std::pair{"do_lower_case", "lowercase"},
                                   std::pair{"strip_accents", "strip_accents"},
                                   std::pair{"tokenize_chinese_chars", "handle_chinese_chars"}};

// The normalizer and pre-tokenizer steps of a tokenizer.json, which run before its model.
struct TextSteps {
  explicit TextSteps(const JsonView& root)
      : normalizers(steps_of(root["normalizer"], "normalizers")),
        pre_tokenizers(steps_of(root["pre_tokenizer"], "pretokenizers")) {
    for (const auto* steps : {&normalizers, &pre_tokenizers}) {
      for (const JsonView& step : *steps) types += (types.empty() ? "" : " ") + step["type"].text();
    }
  }

  bool is_any(std::initializer_list<std::string_view> known) const {
    return std::ranges::count(known, types) > 0;
  }

  std::vector<JsonView> normalizers, pre_tokenizers;
  std::string types;  // the types of all the steps, separated by spaces
};

bool is_text(const JsonView& spec, std::string_view text) { return spec.is_text() && spec.text() == text; }

json with_prefix_space(const JsonView& byte_level, const Settings& settings) {
  json step = byte_level.raw();
  step["add_prefix_space"] = settings["add_prefix_space"].flag(false);
  return step;
}

// GPT2Tokenizer has no Digits step. If no merge contains a digit, dropping that step only affects the white
// space before digits, so the class still counts as matching.
Stages gpt2_stages(const JsonView& root, const TextSteps& text_steps, const Settings& settings) {
  if (!text_steps.is_any({"ByteLevel", "Digits ByteLevel"}) ||
      !text_steps.pre_tokenizers.back()["use_regex"].flag(true))
    return std::nullopt;
  if (text_steps.pre_tokenizers.size() > 1 &&
      root["model"]["merges"].raw().dump().find_first_of("0123456789") != std::string::npos)
    return std::nullopt;
  return json{{"pre_tokenizer", with_prefix_space(text_steps.pre_tokenizers.back(), settings)}};
}

Stages neox_stages(const TextSteps& text_steps, const Settings& settings) {
  if (!text_steps.is_any({"ByteLevel", "NFC ByteLevel"}) ||
      !text_steps.pre_tokenizers[0]["use_regex"].flag(true))
    return std::nullopt;
  return json{{"normalizer", {{"type", "NFC"}}},
              {"pre_tokenizer", with_prefix_space(text_steps.pre_tokenizers[0], settings)}};
}

Stages qwen2_stages(const TextSteps& text_steps, const Settings& settings) {
  if (!text_steps.is_any({"Split ByteLevel", "NFC Split ByteLevel"}) ||
      text_steps.pre_tokenizers[0].raw() != split_by(kQwen2Regex) ||
      text_steps.pre_tokenizers[1]["use_regex"].flag(true))
    return std::nullopt;
  return qwen2_text_stages(with_prefix_space(text_steps.pre_tokenizers[1], settings));
}

Stages llama_stages(const TokenizerClass& tokenizer_class, const TextSteps& text_steps,
                    const Settings& settings) {
  if (!text_steps.is_any({"Metaspace", "Prepend Replace", "Replace"})) return std::nullopt;
  const JsonView mark = text_steps.pre_tokenizers.empty() ? text_steps.normalizers.back()["content"]
                                                          : text_steps.pre_tokenizers[0]["replacement"];
  if (!is_text(mark, "▁")) return std::nullopt;
  json stages = llama_text_stages(settings);
  json& scheme = stages["pre_tokenizer"]["prepend_scheme"];
  if (tokenizer_class.name == "CodeLlamaTokenizer" && scheme == "always") scheme = "first";
  return stages;
}

// A setting that is absent keeps the file's value, because the class's default would lowercase the text of a
// cased model.
Stages bert_stages(const TextSteps& text_steps, const Settings& settings) {
  if (!text_steps.is_any({"BertNormalizer BertPreTokenizer"}) ||
      !text_steps.normalizers[0]["clean_text"].flag(true))
    return std::nullopt;
  json normalizer = text_steps.normalizers[0].raw();
  for (const auto& [setting, key] : kBertSettings) {
    if (!settings[setting].is_null()) normalizer[key] = settings[setting].flag(false);
  }
  return json{{"normalizer", normalizer}};
}

bool is_unigram(const TokenizerClass& tokenizer_class) {
  return tokenizer_class.name == "T5Tokenizer" || tokenizer_class.name == "XLMRobertaTokenizer";
}

// Those two classes keep only the character map of the file's normalizer.
Stages unigram_stages(const TextSteps& text_steps) {
  if (!text_steps.is_any({"Precompiled WhitespaceSplit Metaspace", "Precompiled Metaspace",
                          "Precompiled Replace Metaspace", "Precompiled Strip Replace Metaspace"}))
    return std::nullopt;
  return json{{"normalizer", text_steps.normalizers[0].raw()}, {"pre_tokenizer", t5_pre_tokenizer()}};
}

Stages xlm_roberta_stages(const JsonView& root, const TextSteps& text_steps, const Settings& settings) {
  Stages stages = root["model"]["unk_id"].raw() == 3 ? unigram_stages(text_steps) : std::nullopt;
  if (stages && !settings["add_prefix_space"].flag(true))
    (*stages)["pre_tokenizer"]["pretokenizers"][1]["prepend_scheme"] = "never";
  return stages;
}

// T5Tokenizer assumes T5's own special tokens.
Stages t5_stages(const JsonView& root, const TextSteps& text_steps, const Settings& settings) {
  std::set<std::string_view> added;
  for (const JsonView& token : root["added_tokens"].items()) added.insert(token["content"].text());
  for (int32_t i = 0; i < (settings["extra_ids"].is_null() ? 100 : settings["extra_ids"].id()); ++i) {
    if (!added.contains(fmt::format("<extra_id_{}>", i))) return std::nullopt;
  }
  if (root["model"]["unk_id"].raw() != 2 || settings.role("eos_token", find_class("T5Tokenizer")) != "</s>")
    return std::nullopt;
  return unigram_stages(text_steps);
}

// The T5, BERT, RoBERTa and XLM-R classes add their own special tokens around a text, whatever the file's
// post-processor does. Returns false if the vocabulary lacks those tokens.
bool add_post_processor(const TokenizerClass& tokenizer_class, const JsonView& root, const Settings& settings,
                        json& stages) {
  const bool is_t5 = tokenizer_class.name == "T5Tokenizer";
  if (!is_unigram(tokenizer_class) && tokenizer_class.name != "BertTokenizer" &&
      tokenizer_class.name != "RobertaTokenizer")
    return true;
  const bool has_pieces = is_unigram(tokenizer_class);
  const std::string before =
                        is_t5 ? "" : settings.role(has_pieces ? "bos_token" : "cls_token", &tokenizer_class),
                    after = settings.role(has_pieces ? "eos_token" : "sep_token", &tokenizer_class);
  json ids = json::object();
  const JsonView vocabulary = root["model"]["vocab"];
  const std::vector<JsonView> pieces = has_pieces ? vocabulary.items() : std::vector<JsonView>();
  for (const std::string& token : {before, after}) {
    if (vocabulary.raw().contains(token)) ids[token] = vocabulary.raw()[token];
    if (token.empty()) continue;
    const auto found =
        std::ranges::find_if(pieces, [&](const JsonView& piece) { return is_text(piece.item(0), token); });
    if (found != pieces.end()) ids[token] = static_cast<size_t>(found - pieces.begin());
  }
  if (!ids.contains(after) || (!is_t5 && !ids.contains(before))) return false;
  json wanted = template_processor(ids, before, after);
  const PostProcessor own = make_post_processor(root["post_processor"]),
                      built = make_post_processor(root.with(wanted));
  if (own.before != built.before || own.after != built.after) stages["post_processor"] = std::move(wanted);
  return true;
}

Stages stages_of_class(const TokenizerClass& tokenizer_class, const JsonView& root,
                       const Settings& settings) {
  const std::string_view model = is_unigram(tokenizer_class)               ? "Unigram"
                                 : tokenizer_class.name == "BertTokenizer" ? "WordPiece"
                                                                           : "BPE";
  if (model_type_of(root["model"]) != model) return std::nullopt;
  const TextSteps text_steps(root);
  Stages stages = tokenizer_class.name == "T5Tokenizer" ? t5_stages(root, text_steps, settings)
                  : model == "Unigram"                  ? xlm_roberta_stages(root, text_steps, settings)
                  : model == "WordPiece"                ? bert_stages(text_steps, settings)
                  : tokenizer_class.name.ends_with("LlamaTokenizer")
                      ? llama_stages(tokenizer_class, text_steps, settings)
                  : tokenizer_class.name == "Qwen2Tokenizer"   ? qwen2_stages(text_steps, settings)
                  : tokenizer_class.name == "GPTNeoXTokenizer" ? neox_stages(text_steps, settings)
                                                               : gpt2_stages(root, text_steps, settings);
  return stages && add_post_processor(tokenizer_class, root, settings, *stages) ? stages : std::nullopt;
}

// Each class also builds its model with fixed options. Returns whether `model` has those options.
bool has_model_options_of(const TokenizerClass& tokenizer_class, const JsonView& model,
                          const Settings& settings) {
  if (is_unigram(tokenizer_class)) return model[kExactScores].flag(false);
  if (tokenizer_class.name == "BertTokenizer") {
    return is_text(model["unk_token"], settings.role("unk_token", &tokenizer_class)) &&
           is_text(model["continuing_subword_prefix"], "##") &&
           model["max_input_chars_per_word"].raw() == 100;
  }
  const bool is_llama = tokenizer_class.name == "LlamaTokenizer";
  bool has_all_bytes = is_llama;
  for (int byte = 0; has_all_bytes && byte < 256; ++byte)
    has_all_bytes = model["vocab"].raw().contains(fmt::format("<0x{:02X}>", byte));
  return !model["ignore_merges"].flag(false) && model["byte_fallback"].flag(false) == is_llama &&
         (model["unk_token"].is_null() || has_all_bytes);
}

bool has_matching_options(const JsonView& token) {
  return std::ranges::any_of(std::array{"lstrip", "rstrip", "single_word", "normalized"},
                             [&](const char* key) { return token[key].flag(false); });
}

}  // namespace

bool apply_class_overrides(const TokenizerClass& tokenizer_class, const Settings& settings,
                           JsonDocument& pipeline) {
  const Stages stages = stages_of_class(tokenizer_class, pipeline.root(), settings);
  if (!stages) return false;
  bool is_changed = false;
  for (const auto& [key, stage] : stages->items())
    is_changed |= std::exchange((*pipeline.value)[key], stage) != stage;
  // These classes read the scores with Python's parser, which is exact.
  if (is_unigram(tokenizer_class)) (*pipeline.value)["model"][kExactScores] = true;
  return is_changed;
}

bool class_reproduces(const TokenizerClass& tokenizer_class, const Settings& settings,
                      const JsonDocument& pipeline) {
  if (tokenizer_class.name == "CodeLlamaTokenizer")
    return false;  // it adds tokens of its own, and rewrites <FILL_ME>
  const JsonView root = pipeline.root();
  const Stages stages = stages_of_class(tokenizer_class, root, settings);
  if (!stages || !has_model_options_of(tokenizer_class, root["model"], settings)) return false;
  for (const auto& [key, stage] : stages->items()) {
    if (root[key].raw() != stage) return false;
  }
  // GPTNeoXTokenizer drops the post-processor. Qwen2Tokenizer adds its special tokens again, without options
  // such as "lstrip".
  const PostProcessor post_processor = make_post_processor(root["post_processor"]);
  if (tokenizer_class.name == "GPTNeoXTokenizer")
    return post_processor.before.empty() && post_processor.after.empty();
  return tokenizer_class.name != "Qwen2Tokenizer" ||
         std::ranges::none_of(root["added_tokens"].items(), [](const JsonView& token) {
           return token["special"].flag(false) && has_matching_options(token);
         });
}

void write_class_settings(const TokenizerClass& tokenizer_class, const JsonDocument& pipeline, json& config) {
  if (tokenizer_class.name != "BertTokenizer") return;
  const JsonView normalizer = TextSteps(pipeline.root()).normalizers.at(0);
  for (const auto& [setting, key] : kBertSettings) {
    if (!normalizer[key].is_null()) config[setting] = normalizer[key].raw();
  }
}

bool fix_mistral_regex(const Settings& settings, JsonDocument& pipeline) {
  constexpr size_t kSmallestFixedVocabulary = 100'000;
  const JsonView root = pipeline.root();
  if (!settings["fix_mistral_regex"].flag(false) || settings.model_type() != "mistral" ||
      root["model"]["vocab"].raw().size() <= kSmallestFixedVocabulary)
    return false;
  const TextSteps text_steps(root);
  if (text_steps.pre_tokenizers.size() != 2 || !text_steps.types.ends_with("Split ByteLevel"))
    settings.config().root().refuse_unsupported("this tokenizer's pre-tokenizer together with the setting",
                                                "fix_mistral_regex");
  json fixed{{"type", "Sequence"},
             {"pretokenizers", {split_by(kMistralRegex), text_steps.pre_tokenizers[1].raw()}}};
  return std::exchange((*pipeline.value)["pre_tokenizer"], fixed) != fixed;
}

}  // namespace strain::text
