#include "trainer/text/sentencepiece.h"

#include <cmath>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/input_file.h"
#include "trainer/io/unicode.h"

namespace strain::text {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Steps through the fields of one protocol-buffer message. SentencePiece's own interface does not give out a
// model's character map.
class Fields {
 public:
  Fields(std::string_view message, const fs::path& file) : rest_(message), file_(file) {}

  bool next() {
    if (rest_.empty()) return false;
    const uint64_t tag = take_varint();
    number = tag >> 3;
    const uint64_t wire_type = tag & 7;
    require(wire_type <= 2 || wire_type == 5);
    integer = wire_type == 0 ? take_varint() : 0;
    const uint64_t fixed_bytes = (wire_type == 1 ? 8 : 0) + (wire_type == 5 ? 4 : 0);
    bytes = take(wire_type == 2 ? take_varint() : fixed_bytes);
    return true;
  }

  Fields inner() const { return {bytes, file_}; }

  void require(bool is_sound) const {
    if (is_sound) return;
    throw Error("{}: not a whole SentencePiece model. Download or copy it again.", file_.string());
  }

  uint64_t number = 0;
  uint64_t integer = 0;
  std::string_view bytes;

 private:
  std::string_view take(uint64_t count) {
    require(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t take_varint() {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      require(shift < 64);
      const auto byte = static_cast<uint8_t>(take(1).front());
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
  }

  std::string_view rest_;
  const fs::path& file_;
};

// The parts of sentencepiece_model.proto's ModelProto that T5 uses.
struct ModelProto {
  json vocabulary = json::array();
  std::vector<std::string> control_pieces;
  std::vector<std::string> user_pieces;
  std::optional<size_t> unknown_id;
  bool is_unigram = true;
  std::optional<std::string> character_map;
};

void read_piece(Fields fields, ModelProto& model) {
  constexpr uint64_t kUnknown = 2, kControl = 3, kUserDefined = 4;
  std::string piece;
  float score = 0;
  uint64_t type = 0;
  while (fields.next()) {
    if (fields.number == 1) piece = fields.bytes;
    if (fields.number == 2 && fields.bytes.size() == sizeof score) {
      std::memcpy(&score, fields.bytes.data(), sizeof score);
    }
    if (fields.number == 3) type = fields.integer;
  }
  fields.require(valid_utf8_bytes(piece) == piece.size() && std::isfinite(score));
  if (type == kUnknown) model.unknown_id = model.vocabulary.size();
  if (type == kUnknown || type == kControl) model.control_pieces.push_back(piece);
  if (type == kUserDefined) model.user_pieces.push_back(piece);
  model.vocabulary.push_back(json::array({piece, score}));
}

ModelProto read_model(const fs::path& file) {
  constexpr uint64_t kPiece = 1, kTrainerSpec = 2, kNormalizerSpec = 3;
  const std::string bytes = read_bytes(file, "the tokenizer");
  ModelProto model;
  Fields fields(bytes, file);
  while (fields.next()) {
    if (fields.number == kPiece) read_piece(fields.inner(), model);
    if (fields.number == kNormalizerSpec) model.character_map = "";
    if (fields.number != kTrainerSpec && fields.number != kNormalizerSpec) continue;
    for (Fields spec = fields.inner(); spec.next();) {
      if (fields.number == kTrainerSpec && spec.number == 3) model.is_unigram = spec.integer == 1;
      if (fields.number == kNormalizerSpec && spec.number == 2) model.character_map = spec.bytes;
    }
  }
  // The normalizer follows the pieces, so a file that was cut between two pieces lacks it.
  fields.require(model.unknown_id && model.character_map);
  return model;
}

json added_tokens(const ModelProto& model, int32_t extra_ids) {
  std::map<std::string, bool> is_special;
  for (const std::string& piece : model.user_pieces) is_special[piece] = false;
  for (const std::string& piece : model.control_pieces) is_special[piece] = true;
  for (int32_t i = 0; i < extra_ids; ++i) is_special[fmt::format("<extra_id_{}>", i)] = true;
  json tokens = json::array();
  for (const auto& [content, special] : is_special) {
    tokens.push_back({{"content", content}, {"special", special}, {"normalized", false}});
  }
  return tokens;
}

}  // namespace

SpecFile convert_sentencepiece(const fs::path& model_file, const Settings& all) {
  const Spec settings = all.config().root();
  // Other families keep a spiece.model too, and put other steps around it.
  if (const Spec name = settings["tokenizer_class"]; !name.is_null() &&
                                                     !name.text().starts_with("T5Tokenizer") &&
                                                     !name.text().starts_with("MT5Tokenizer")) {
    settings.refuse_unknown("the tokenizer class", name.text());
  }
  ModelProto model = read_model(model_file);
  if (!model.is_unigram) {
    throw Error("{}: strain implements only Unigram models. Use the tokenizer of a T5.", model_file.string());
  }

  const int32_t extra_ids = settings["extra_ids"].is_null() ? 100 : settings["extra_ids"].id();
  if (extra_ids > 100'000) settings.refuse_damaged("\"extra_ids\" is above 100000");
  for (int32_t i = extra_ids - 1; i >= 0; --i) {
    model.vocabulary.push_back(json::array({fmt::format("<extra_id_{}>", i), 0.0}));
  }
  const std::string end_token = settings["eos_token"].is_null() ? "</s>" : content_of(settings["eos_token"]);
  const auto end =
      std::ranges::find_if(model.vocabulary, [&](const json& entry) { return entry[0] == end_token; });
  if (end == model.vocabulary.end())
    settings.refuse_damaged("the model has no piece " + in_quotes(end_token));

  const auto spec = std::make_shared<json>(json::parse(R"({
    "pre_tokenizer": {"type": "Sequence",
                      "pretokenizers": [{"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": "▁"}]},
    "post_processor": {"type": "TemplateProcessing",
                       "single": [{"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "end"}}]},
    "decoder": {"type": "Metaspace", "replacement": "▁"}})"));
  json& root = *spec;
  root["post_processor"]["special_tokens"]["end"]["ids"].push_back(end - model.vocabulary.begin());
  root["added_tokens"] = added_tokens(model, extra_ids);
  if (const std::string map = model.character_map.value_or(""); !map.empty()) {
    root["normalizer"] = {{"type", "Precompiled"},
                          {"precompiled_charsmap", json::binary({map.begin(), map.end()})}};
  }
  root["model"]["unk_id"] = model.unknown_id.value_or(0);
  root["model"]["has_exact_scores"] = true;
  root["model"]["vocab"] = std::move(model.vocabulary);
  return {model_file, spec};
}

}  // namespace strain::text
