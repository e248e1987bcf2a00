#include "trainer/tokenizer/tokenizer.h"

#include <algorithm>
#include <utility>

#include "runtime/error.h"
#include "trainer/io/unicode.h"
#include "trainer/tokenizer/characters.h"
#include "trainer/tokenizer/files/definition.h"
#include "trainer/tokenizer/files/export.h"
#include "trainer/tokenizer/pipeline/pipeline.h"

namespace strain {

namespace fs = std::filesystem;

namespace {

// transformers never cleans up spaces after a BPE model, because those spaces were in the original text.
bool wants_spaces_cleaned(const text::TokenizerDefinition& definition) {
  return definition.settings["clean_up_tokenization_spaces"].flag(false) &&
         definition.pipeline.root()["model"]["merges"].is_null();
}

}  // namespace

struct Tokenizer::State {
  explicit State(const text::TokenizerDefinition& definition)
      : pipeline(definition.pipeline.root()),
        folder_size(std::ssize(pipeline.model->tokens())),
        cleans_spaces(wants_spaces_cleaned(definition)),
        model_max_length(definition.settings.model_max_length()),
        chat_templates(definition.settings.chat_templates()),
        named_tokens(definition.named_tokens()),
        fingerprint(text::fingerprint_of(definition, pipeline.added)),
        exported(definition, pipeline.added),
        files(definition.files) {
    for (const text::AddedToken& token : std::span(pipeline.added).first(definition.folder_token_count)) {
      folder_size = std::max<int64_t>(folder_size, token.id + 1);
    }
    // A blank line in vocab.txt makes an empty token, which must not be mistaken for a role that is unset.
    const auto id = [&](size_t role) -> std::optional<int32_t> {
      const std::string& content = definition.roles.at(role);
      if (content.empty()) return std::nullopt;
      return pipeline.id_of(content);
    };
    roles = {id(0), id(1), id(2), id(3), id(4), id(5), id(6)};
  }

  text::Pipeline pipeline;
  int64_t folder_size;
  bool cleans_spaces;
  std::optional<int64_t> model_max_length;
  std::map<std::string, std::string> chat_templates, named_tokens;
  std::string fingerprint;
  text::Export exported;
  std::vector<fs::path> files;
  TokenRoles roles;
};

Tokenizer::Tokenizer(const fs::path& folder, const NewTokens& new_tokens)
    : state_(std::make_unique<State>(text::TokenizerDefinition(folder, new_tokens))) {
  // A mistyped EOS token would otherwise be added, and no chat template would ever write it.
  const std::string& eos = new_tokens.eos_token;
  if (eos.empty() || roles().eos < folder_vocabulary_size() || eos == new_tokens.pad_token ||
      std::ranges::count(new_tokens.special_tokens, eos) + std::ranges::count(new_tokens.tokens, eos) > 0)
    return;
  throw Error("{}: --eos_token {} is not in the vocabulary. Correct it, or add it with --add_special_tokens.",
              folder.string(), in_quotes(eos));
}

Tokenizer::~Tokenizer() = default;

std::vector<int32_t> Tokenizer::encode(std::string_view text, std::optional<int64_t> max_tokens) const {
  return encode_truncated(text, max_tokens.value_or(INT64_MAX)).ids;
}

Encoding Tokenizer::encode_truncated(std::string_view text, int64_t max_tokens) const {
  text::require_utf8(text);
  if (std::cmp_less(max_tokens, ids_before().size() + ids_after().size())) {
    throw Error("a limit of {} tokens leaves no room for the special tokens. Raise it.", max_tokens);
  }
  const size_t max_ids = max_tokens - ids_after().size();
  std::vector<int32_t> ids = ids_before();
  state_->pipeline.encode(text, max_ids, ids);
  const bool was_truncated = ids.size() > max_ids;
  if (was_truncated) ids.resize(max_ids);
  ids.insert(ids.end(), ids_after().begin(), ids_after().end());
  return {std::move(ids), was_truncated};
}

std::vector<int32_t> Tokenizer::encode_without_special_tokens(std::string_view text) const {
  text::require_utf8(text);
  std::vector<int32_t> ids;
  state_->pipeline.encode(text, SIZE_MAX, ids);
  return ids;
}

std::vector<int32_t> Tokenizer::encode_without_special_tokens(std::string_view text,
                                                              std::span<const size_t> offsets,
                                                              std::vector<TokenBoundary>& boundaries) const {
  text::require_utf8(text);
  return state_->pipeline.encode(text, offsets, boundaries);
}

const std::vector<int32_t>& Tokenizer::ids_before() const { return state_->pipeline.post_processor.before; }

const std::vector<int32_t>& Tokenizer::ids_after() const { return state_->pipeline.post_processor.after; }

// A model's embedding may have more rows than its tokenizer has tokens. Those extra ids decode to nothing.
std::string Tokenizer::decode_with_special_tokens(std::span<const int32_t> ids) const {
  std::vector<std::string> tokens;
  for (const int32_t id : ids) {
    const text::AddedToken* added = state_->pipeline.added_token(id);
    const std::string_view spelling = added == nullptr ? token(id) : added->pattern;
    if (!spelling.empty()) tokens.emplace_back(spelling);
  }
  return state_->pipeline.decode(std::move(tokens));
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  std::vector<int32_t> ordinary(ids.begin(), ids.end());
  std::erase_if(ordinary, [&](int32_t id) { return is_special(id); });
  return decode_with_special_tokens(ordinary);
}

std::string Tokenizer::readable(std::span<const int32_t> ids) const {
  std::string text = decode(ids);
  if (state_->cleans_spaces) text::clean_up_spaces(text);
  return text;
}

int64_t Tokenizer::vocabulary_size() const { return state_->pipeline.size(); }

int64_t Tokenizer::folder_vocabulary_size() const { return state_->folder_size; }

std::optional<int32_t> Tokenizer::unknown_id() const { return state_->pipeline.model->unknown_id(); }

const TokenRoles& Tokenizer::roles() const { return state_->roles; }

bool Tokenizer::is_special(int32_t id) const {
  const text::AddedToken* added = state_->pipeline.added_token(id);
  return added != nullptr && added->is_special;
}

std::optional<int32_t> Tokenizer::id_of(std::string_view token) const {
  return state_->pipeline.id_of(token);
}

std::vector<std::string> Tokenizer::added_tokens() const {
  std::vector<std::string> tokens;
  tokens.reserve(state_->pipeline.added.size());
  for (const text::AddedToken& added : state_->pipeline.added) tokens.push_back(added.content);
  return tokens;
}

std::string_view Tokenizer::token(int32_t id) const { return state_->pipeline.token(id); }

std::optional<int64_t> Tokenizer::model_max_length() const { return state_->model_max_length; }

const std::string& Tokenizer::chat_template(bool with_tools) const {
  static const std::string none;
  const auto& templates = state_->chat_templates;
  const auto found = templates.find(with_tools && templates.contains("tool_use") ? "tool_use" : "default");
  return found == templates.end() ? none : found->second;
}

std::map<std::string, std::string> Tokenizer::named_special_tokens() const { return state_->named_tokens; }

const std::string& Tokenizer::fingerprint() const { return state_->fingerprint; }

std::vector<ExportedFile> Tokenizer::exported_files(std::string_view chat_template,
                                                    std::string_view model_type) const {
  return state_->exported.files(chat_template, model_type);
}

const std::vector<fs::path>& Tokenizer::files() const { return state_->files; }

}  // namespace strain
