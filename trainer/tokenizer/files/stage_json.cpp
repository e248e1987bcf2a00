#include "trainer/tokenizer/files/stage_json.h"

#include <nlohmann/json.hpp>

namespace strain::text {

using nlohmann::json;

json split_by(std::string_view regex) {
  return {{"type", "Split"}, {"pattern", {{"Regex", regex}}}, {"behavior", "Isolated"}, {"invert", false}};
}

json t5_pre_tokenizer() {
  return json::parse(R"({"type": "Sequence", "pretokenizers": [
    {"type": "WhitespaceSplit"},
    {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true}]})");
}

json qwen_text_stages(const TokenizerClass& tokenizer_class, const json& byte_level) {
  const json split = split_by(tokenizer_class.name == "Qwen2Tokenizer" ? kQwen2Regex : kQwen35Regex);
  return {{"normalizer", {{"type", "NFC"}}},
          {"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", {split, byte_level}}}}};
}

json gemma_text_stages() {
  return json::parse(R"({
    "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    "pre_tokenizer": {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": false},
    "decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
                                                 {"type": "ByteFallback"}, {"type": "Fuse"}]}})");
}

json llama_text_stages(const Settings& settings) {
  json stages = json::parse(R"({
    "normalizer": null,
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "split": false, "prepend_scheme": "never"},
    "decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
                                                 {"type": "ByteFallback"}, {"type": "Fuse"}]}})");
  if (settings["add_prefix_space"].flag(true)) {
    stages["pre_tokenizer"]["prepend_scheme"] = settings["legacy"].flag(false) ? "always" : "first";
    stages["decoder"]["decoders"].push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  }
  return stages;
}

json template_processor(const json& ids, const std::string& before, const std::string& after) {
  if (before.empty() && after.empty()) return nullptr;
  json result{{"type", "TemplateProcessing"}};
  const auto add_token = [&](const char* list, const std::string& token, int type) {
    if (token.empty()) return;
    result[list].push_back({{"SpecialToken", {{"id", token}, {"type_id", type}}}});
    result["special_tokens"][token] = {
        {"id", token}, {"ids", json::array({ids.at(token)})}, {"tokens", json::array({token})}};
  };
  for (const char* list : {"single", "pair"}) {
    add_token(list, before, 0);
    result[list].push_back({{"Sequence", {{"id", "A"}, {"type_id", 0}}}});
    add_token(list, after, 0);
  }
  if (after.empty()) add_token("pair", before, 1);
  result["pair"].push_back({{"Sequence", {{"id", "B"}, {"type_id", 1}}}});
  add_token("pair", after, 1);
  return result;
}

}  // namespace strain::text
