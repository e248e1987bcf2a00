#include "trainer/tokenizer/files/vocabulary_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "trainer/io/file.h"
#include "trainer/tokenizer/characters.h"
#include "trainer/tokenizer/files/sentencepiece.h"
#include "trainer/tokenizer/files/stage_json.h"
#include "trainer/tokenizer/models/model.h"

namespace strain::text {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Returns the file's lines, without their trailing spaces and without blank lines at the end of the file.
std::vector<std::string> read_lines(const fs::path& file) {
  std::string text = read_text(file, "the tokenizer");
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::vector<std::string> lines;
  for (std::string_view rest = without_trailing_space(text); !rest.empty();) {
    const size_t end = std::min(rest.find('\n'), rest.size());
    lines.emplace_back(without_trailing_space(rest.substr(0, end)));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return lines;
}

// Returns a post-processor that adds the tokens of two roles around a text. A null key means no token.
json role_processor(const fs::path& file, const json& ids, const Settings& settings, const char* before_key,
                    const char* after_key) {
  const auto token_of = [&](const char* key) {
    std::string token = key == nullptr ? "" : settings.role(key);
    if (key != nullptr && !ids.contains(token)) {
      JsonView(ids, file).refuse_damaged(
          fmt::format("the vocabulary lacks its {}, {}", key, in_quotes(token)));
    }
    return token;
  };
  const std::string before = token_of(before_key);
  return template_processor(ids, before, token_of(after_key));
}

json bos_eos_processor(const fs::path& file, const json& ids, const Settings& settings) {
  return role_processor(file, ids, settings, settings["add_bos_token"].flag(false) ? "bos_token" : nullptr,
                        settings["add_eos_token"].flag(false) ? "eos_token" : nullptr);
}

json added_token(const std::string& content, bool is_special) {
  return {{"content", content}, {"special", is_special}, {"normalized", false}};
}

json added_pieces(const SentencePieceModel& model) {
  json tokens = json::array();
  for (const SentencePiece& piece : model.pieces) {
    if (piece.is_control || piece.is_user_defined)
      tokens.push_back(added_token(piece.text, piece.is_control));
  }
  return tokens;
}

json convert_bert(const fs::path& file, const Settings& settings) {
  json root = json::parse(R"({
    "normalizer": {"type": "BertNormalizer", "clean_text": true, "strip_accents": null},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "model": {"type": "WordPiece", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "vocab": {}},
    "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true}})");
  json& normalizer = root["normalizer"];
  normalizer["lowercase"] = settings["do_lower_case"].flag(true);
  normalizer["handle_chinese_chars"] = settings["tokenize_chinese_chars"].flag(true);
  if (const JsonView strips = settings["strip_accents"]; !strips.is_null())
    normalizer["strip_accents"] = strips.flag(false);
  json& ids = root["model"]["vocab"];
  int64_t id = 0;
  for (const std::string& token : read_lines(file)) ids[token] = id++;
  root["model"]["unk_token"] = settings.role("unk_token");
  root["post_processor"] = role_processor(file, ids, settings, "cls_token", "sep_token");
  return root;
}

json convert_byte_level(const fs::path& file, const Settings& settings) {
  json bytes{{"type", "ByteLevel"}, {"trim_offsets", true}, {"use_regex", true}};
  bytes["add_prefix_space"] = settings["add_prefix_space"].flag(false);
  json root{{"pre_tokenizer", bytes}, {"decoder", bytes}, {"model", {{"type", "BPE"}}}};
  json& ids = root["model"]["vocab"] = std::move(*read_json_document(file).value);
  const fs::path merges_file = file.parent_path() / "merges.txt";
  std::vector<std::string> merges = read_lines(merges_file);
  // Every token except the bytes and the special tokens results from a merge, so the counts must be close.
  if (merges.empty() || 2 * merges.size() + 2000 < ids.size()) {
    JsonView(ids, merges_file).refuse_damaged("it has too few merges for vocab.json");
  }
  std::erase_if(merges, [](const std::string& line) { return line.empty() || line.starts_with("#version"); });
  root["model"]["merges"] = merges;
  root["post_processor"] = settings.declared_class()->name == "RobertaTokenizer"
                               ? role_processor(file, ids, settings, "cls_token", "sep_token")
                               : bos_eos_processor(file, ids, settings);
  if (settings.declared_class()->name.starts_with("Qwen")) {
    bytes["use_regex"] = false;
    root.update(qwen_text_stages(*settings.declared_class(), bytes));
  }
  return root;
}

// SentencePiece stores no merges. Any two pieces that join into a third form a merge, ranked by the third's
// id.
json merges_of(const fs::path& file, const SentencePieceModel& model) {
  std::unordered_map<std::string_view, size_t> ids;
  for (size_t id = 0; id < model.pieces.size(); ++id) ids[model.pieces[id].text] = id;
  json merges = json::array();
  int64_t bytes = 0;
  for (const SentencePiece& piece : model.pieces) {
    const std::string_view text = piece.text;
    for (size_t at = 1; at < text.size(); ++at) {
      const std::string_view left = text.substr(0, at), right = text.substr(at);
      if (!ids.contains(left) || !ids.contains(right)) continue;
      bytes += std::ssize(text);
      if (bytes > kMaxTextBytes) JsonView(merges, file).refuse_damaged("its pieces make too many merges");
      merges.push_back(json::array({left, right}));
    }
  }
  return merges;
}

json convert_llama(const fs::path& file, const Settings& settings) {
  const SentencePieceModel model = read_sentencepiece(file, SentencePieceModel::kBpe);
  if (!model.character_map.empty())
    JsonView(json(), file).refuse_unsupported("a BPE model with the setting", "precompiled_charsmap");
  json root = llama_text_stages(settings);
  root["model"] = {{"type", "BPE"}, {"fuse_unk", true}, {"byte_fallback", true}};
  json& ids = root["model"]["vocab"];
  for (size_t id = 0; id < model.pieces.size(); ++id) ids[model.pieces[id].text] = id;
  root["model"]["merges"] = merges_of(file, model);
  root["added_tokens"] = added_pieces(model);
  root["post_processor"] = bos_eos_processor(file, ids, settings);
  return root;
}

json convert_t5(const fs::path& file, const Settings& settings) {
  SentencePieceModel model = read_sentencepiece(file, SentencePieceModel::kUnigram);
  const int32_t extra_ids = settings["extra_ids"].is_null() ? 100 : settings["extra_ids"].id();
  if (extra_ids > 10'000) settings["extra_ids"].refuse_damaged("\"extra_ids\" is above 10000");
  for (int32_t i = extra_ids - 1; i >= 0; --i) {
    model.pieces.push_back({.text = fmt::format("<extra_id_{}>", i), .is_control = true});
  }
  json root{{"pre_tokenizer", t5_pre_tokenizer()},
            {"model", {{kExactScores, true}}},
            {"decoder", {{"type", "Metaspace"}, {"replacement", "▁"}}}};
  if (const std::string& map = model.character_map; !map.empty()) {
    root["normalizer"] = {{"type", "Precompiled"},
                          {"precompiled_charsmap", json::binary({map.begin(), map.end()})}};
  }
  json ids;
  json& vocabulary = root["model"]["vocab"];
  for (const SentencePiece& piece : model.pieces) {
    ids[piece.text] = vocabulary.size();
    vocabulary.push_back(json::array({piece.text, piece.score}));
  }
  root["model"]["unk_id"] = model.unknown_id;
  root["added_tokens"] = added_pieces(model);
  root["post_processor"] = role_processor(file, ids, settings, nullptr, "eos_token");
  return root;
}

}  // namespace

JsonDocument convert_vocabulary(const fs::path& file, const Settings& settings) {
  // Other classes use the same file names but different stages, so the file name alone is not enough.
  const std::string name = file.filename();
  if (settings.declared_class() == nullptr || settings.declared_class()->vocabulary_file != name) {
    JsonView(json(), file).refuse_unsupported("this file with the tokenizer class", settings.class_name());
  }
  const auto convert = name == "vocab.txt"      ? convert_bert
                       : name == "vocab.json"   ? convert_byte_level
                       : name == "spiece.model" ? convert_t5
                                                : convert_llama;
  return {file, std::make_shared<json>(convert(file, settings))};
}

}  // namespace strain::text
