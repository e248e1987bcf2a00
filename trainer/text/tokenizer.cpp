#include "trainer/text/tokenizer.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "runtime/error.h"
#include "trainer/io/input_file.h"
#include "trainer/io/json_file.h"
#include "trainer/io/unicode.h"
#include "trainer/text/added_tokens.h"
#include "trainer/text/components.h"
#include "trainer/text/sentencepiece.h"

namespace strain {

namespace fs = std::filesystem;

namespace {

bool wants_spaces_cleaned(const fs::path& folder) {
  const fs::path file = folder / "tokenizer_config.json";
  return is_present(file) &&
         read_json_object(file, "the tokenizer's settings")["clean_up_tokenization_spaces"] == true;
}

// What transformers does for clean_up_tokenization_spaces, in its order.
void clean_spaces(std::string& text) {
  for (const std::string_view spaced :
       {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"}) {
    const std::string_view closed = without_trailing_space(spaced.substr(1));
    for (size_t at = 0; (at = text.find(spaced, at)) != std::string::npos; at += closed.size()) {
      text.replace(at, spaced.size(), closed);
    }
  }
}

}  // namespace

struct Tokenizer::Pipeline {
  // The model comes first so that another family's tokenizer is refused by its best-known name.
  explicit Pipeline(const text::Spec& spec)
      : model(text::make_model(spec["model"])),
        normalize(text::make_normalizer(spec["normalizer"])),
        pre_tokenize(text::make_pre_tokenizer(spec["pre_tokenizer"])),
        frame(text::make_post_processor(spec["post_processor"])),
        decode(text::make_decoder(spec["decoder"])),
        added(text::read_added_tokens(spec["added_tokens"], *model, normalize)),
        in_raw_text(added, false),
        in_normalized_text(added, true),
        size(std::ssize(model->tokens())) {
    for (const text::AddedToken& token : added) {
      added_by_id[token.id] = &token;
      size = std::max<int64_t>(size, token.id + 1);
    }
    const auto is_outside = [&](int32_t id) { return id >= size; };
    if (std::ranges::any_of(frame.before, is_outside) || std::ranges::any_of(frame.after, is_outside)) {
      spec.refuse_damaged("its template has an id outside the vocabulary");
    }
  }

  std::unique_ptr<text::Model> model;
  text::Normalizer normalize;
  text::PreTokenizer pre_tokenize;
  text::PostProcessor frame;
  text::Decoder decode;
  std::vector<text::AddedToken> added;
  text::AddedTokenFinder in_raw_text;
  text::AddedTokenFinder in_normalized_text;
  std::unordered_map<int32_t, const text::AddedToken*> added_by_id;
  int64_t size;
};

Tokenizer::Tokenizer(const fs::path& folder) {
  const auto add_present = [&](const auto& names) {
    for (const char* name : names) {
      if (is_present(folder / name)) files_.push_back(folder / name);
    }
  };
  add_present(kVocabularyFiles);
  if (files_.empty()) {
    throw Error("{}: no tokenizer here: neither {} nor {}. Set --tokenizer_name to a model that has one.",
                folder.string(), kVocabularyFiles[0], kVocabularyFiles[1]);
  }
  add_present(kTokenizerSettingsFiles);
  const fs::path& file = files_.front();
  const text::SpecFile spec =
      file.extension() == ".json" ? text::read_spec(file) : text::convert_sentencepiece(file);
  pipeline_ = std::make_unique<Pipeline>(spec.root());
  cleans_spaces_ = wants_spaces_cleaned(folder);
}

Tokenizer::~Tokenizer() = default;

std::vector<int32_t> Tokenizer::encode(std::string_view text, std::optional<int64_t> max_tokens) const {
  return encode_within(text, max_tokens.value_or(INT64_MAX)).ids;
}

Encoding Tokenizer::encode_within(std::string_view text, int64_t max_tokens) const {
  const Pipeline& stages = *pipeline_;
  if (const size_t valid = valid_utf8_bytes(text); valid < text.size()) {
    throw Error("the text is not UTF-8 after {}. Convert it to UTF-8.", in_quotes(text.substr(0, valid)));
  }
  if (std::cmp_less(max_tokens, stages.frame.before.size() + stages.frame.after.size())) {
    throw Error("a limit of {} tokens leaves no room for the special tokens. Raise it.", max_tokens);
  }
  const size_t room = max_tokens - stages.frame.after.size();
  std::vector<int32_t> ids = stages.frame.before;
  const text::PieceSink on_word = [&](text::Piece word) {
    if (ids.size() <= room) stages.model->encode(word.text, ids);
  };
  stages.in_raw_text.split({text, true}, ids, [&](text::Piece raw) {
    stages.in_normalized_text.split({stages.normalize(raw.text), raw.is_first}, ids,
                                    [&](text::Piece piece) { stages.pre_tokenize(piece, on_word); });
  });
  const bool was_cut = ids.size() > room;
  if (was_cut) ids.resize(room);
  ids.insert(ids.end(), stages.frame.after.begin(), stages.frame.after.end());
  return {std::move(ids), was_cut};
}

// A model's embedding may have more rows than its tokenizer has tokens. Those ids stand for no text.
std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  const std::vector<std::string>& vocabulary = pipeline_->model->tokens();
  std::vector<std::string_view> tokens;
  for (const int32_t id : ids) {
    if (const auto added = pipeline_->added_by_id.find(id); added != pipeline_->added_by_id.end()) {
      if (!added->second->is_special) tokens.emplace_back(added->second->content);
    } else if (id >= 0 && id < std::ssize(vocabulary)) {
      tokens.emplace_back(vocabulary[id]);
    }
  }
  return pipeline_->decode(tokens);
}

std::string Tokenizer::readable(std::span<const int32_t> ids) const {
  std::string text = decode(ids);
  if (cleans_spaces_) clean_spaces(text);
  return text;
}

int64_t Tokenizer::vocabulary_size() const { return pipeline_->size; }

std::optional<int32_t> Tokenizer::unknown_id() const { return pipeline_->model->unknown_id(); }

}  // namespace strain
