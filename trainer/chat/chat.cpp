#include "trainer/chat/chat.h"

#include <algorithm>
#include <ctime>
#include <map>
#include <mutex>
#include <optional>

#include "runtime/error.h"
#include "trainer/chat/builtin_variant.h"
#include "trainer/chat/chat_encoder.h"
#include "trainer/io/digest.h"
#include "trainer/io/file.h"
#include "trainer/io/unicode.h"
#include "trainer/tokenizer/characters.h"

namespace strain {
namespace {

using chat::BuiltinFormat;
using chat::ChatEncoder;
using chat::ChatTemplate;

// Returns the display name and the Jinja source of a template that the user gave as a file or as text.
std::pair<std::string, std::string> read_user_template(const std::string& choice) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(choice, ignored)) {
    return {"the chat template " + choice, read_text(choice, "the chat template")};
  }
  if (choice.find("{{") != std::string::npos || choice.find("{%") != std::string::npos) {
    text::require_utf8(choice);
    return {"the text of --chat_template", choice};
  }
  throw Error("--chat_template {} is neither a built-in format, a file nor Jinja text. The formats are {}.",
              in_quotes(choice), chat::builtin_format_choices());
}

}  // namespace

// A template's encoder is built on first use, because that renders many probe conversations.
struct ChatFormat::State {
  State(const Tokenizer& model_tokenizer, std::string_view choice, std::string_view given_date)
      : tokenizer(model_tokenizer),
        date(given_date.empty() ? local_date() : given_date),
        builtin(chat::find_builtin_format(choice)) {
    if (builtin != nullptr || choice.empty()) return;
    auto [name, source] = read_user_template(std::string(choice));
    if (user_template.emplace(std::move(name), std::move(source), tokenizer, date).uses_variable("messages"))
      return;
    throw Error("{} never uses the variable \"messages\". Give --chat_template a Jinja chat template.",
                user_template->name());
  }

  bool is_chosen() const { return builtin != nullptr || user_template; }

  const ChatEncoder& encoder_for(const Conversation& conversation) const {
    using Kind = Conversation::Kind;
    const bool has_tools = !conversation.tools.is_null();
    if (!is_chosen() && conversation.kind == Kind::kCompletion) return fallback("plain");
    if (is_chosen() || !tokenizer.chat_template(has_tools).empty()) return selected_encoder(has_tools);
    // A model with no template gets the format that is customary for the kind of record.
    if (conversation.kind == Kind::kInstruction) return fallback("alpaca");
    if (conversation.kind == Kind::kDialogue) return fallback("safe-rlhf");
    throw Error("the tokenizer in {} has no chat template. Set --chat_template to a Jinja file, or to {}.",
                folder(), chat::builtin_format_choices());
  }

  // Returns the encoder for the user's --chat_template, or else for the model's own template.
  const ChatEncoder& selected_encoder(bool with_tools) const {
    with_tools = with_tools && !is_chosen() && tokenizer.chat_template(true) != tokenizer.chat_template();
    return cached(with_tools ? "tool_use" : "default", [&] {
      if (user_template) return ChatEncoder(*user_template, tokenizer);
      if (builtin != nullptr)
        return ChatEncoder(template_of(*builtin, variant_for(*builtin, tokenizer).source), tokenizer,
                           builtin);
      return ChatEncoder(
          {"the chat template in " + folder(), tokenizer.chat_template(with_tools), tokenizer, date},
          tokenizer);
    });
  }

  // Returns the selected encoders without and with tools, skipping any whose template is missing or broken.
  std::vector<const ChatEncoder*> usable_encoders() const {
    std::vector<const ChatEncoder*> all;
    for (const bool with_tools : {false, true}) {
      try {
        if (is_chosen() || !tokenizer.chat_template(with_tools).empty())
          all.push_back(&selected_encoder(with_tools));
      } catch (const Error&) {
        // The error is reported later, if a conversation needs this template.
      }
    }
    return all;
  }

  // Returns the encoder for a built-in format that the user did not choose. Its template is never exported,
  // so the encoder can start with whatever ids the tokenizer puts before a text.
  const ChatEncoder& fallback(const char* name) const {
    return cached(name, [&] {
      const BuiltinFormat& format = *chat::find_builtin_format(name);
      return ChatEncoder(template_of(format, format.source(format.default_settings())), tokenizer, &format,
                         tokenizer.ids_before());
    });
  }

  ChatTemplate template_of(const BuiltinFormat& format, std::string source) const {
    return {fmt::format("the chat format {}", format.name), std::move(source), tokenizer, date};
  }

  template <class Make>
  const ChatEncoder& cached(std::string_view key, const Make& make) const {
    const std::lock_guard lock(mutex);
    const auto found = encoders.find(key);
    return found != encoders.end() ? found->second : encoders.emplace(key, make()).first->second;
  }

  std::string folder() const { return tokenizer.files().front().parent_path(); }

  const Tokenizer& tokenizer;
  std::string date;
  const BuiltinFormat* builtin;
  std::optional<ChatTemplate> user_template;
  mutable std::mutex mutex;
  mutable std::map<std::string_view, ChatEncoder> encoders;
};

ChatFormat::ChatFormat(const Tokenizer& tokenizer, std::string_view choice, std::string_view date)
    : state_(std::make_unique<State>(tokenizer, choice, date)) {}

ChatFormat::~ChatFormat() = default;

ChatEncoding ChatFormat::encode(const Conversation& conversation, bool learns_everything) const {
  return state_->encoder_for(conversation).encode(conversation, learns_everything);
}

std::vector<int32_t> ChatFormat::generation_prompt(const Conversation& conversation) const {
  return state_->encoder_for(conversation).generation_prompt(conversation);
}

bool ChatFormat::reads_message_key(const Conversation& conversation, const std::string& key) const {
  return state_->encoder_for(conversation).reads_message_key(conversation, key);
}

bool ChatFormat::reads_variable(const Conversation& conversation, std::string_view name) const {
  return state_->encoder_for(conversation).chat_template().uses_variable(name);
}

std::vector<int32_t> ChatFormat::end_of_turn_ids() const {
  std::vector<int32_t> ids;
  for (const ChatEncoder* encoder : state_->usable_encoders()) {
    for (const int32_t id : encoder->end_of_turn_ids()) {
      if (std::ranges::count(ids, id) == 0) ids.push_back(id);
    }
  }
  return ids;
}

bool ChatFormat::uses_date() const {
  return std::ranges::any_of(state_->usable_encoders(), [](const ChatEncoder* encoder) {
    return encoder->chat_template().uses_variable("strftime_now");
  });
}

std::string ChatFormat::exported_template() const {
  if (state_->builtin == nullptr) return state_->user_template ? state_->user_template->source() : "";
  const chat::BuiltinVariant variant = variant_for(*state_->builtin, state_->tokenizer);
  return variant.matches_model_template ? "" : variant.source;
}

std::string ChatFormat::fingerprint() const {
  Digest digest;
  digest.add_field(state_->builtin != nullptr ? state_->builtin->name
                   : state_->user_template    ? "user's"
                                              : "model's");
  for (const ChatEncoder* encoder : state_->usable_encoders())
    digest.add_field(encoder->chat_template().source());
  for (const char* name : {"plain", "alpaca", "safe-rlhf"})
    digest.add_field(state_->fallback(name).chat_template().source());
  digest.add_field(ExactJson(state_->tokenizer.named_special_tokens()).dump());
  digest.add_field(uses_date() ? state_->date : "");
  return digest.hex();
}

std::string local_date() {
  const std::time_t now = std::time(nullptr);
  std::tm day{};
  localtime_r(&now, &day);
  return fmt::format("{}-{:02}-{:02}", 1900 + day.tm_year, day.tm_mon + 1, day.tm_mday);
}

NewTokens with_tokens_of_format(NewTokens tokens, std::string_view choice) {
  const BuiltinFormat* format = chat::find_builtin_format(choice);
  if (format == nullptr) {
    if (!choice.empty()) read_user_template(std::string(choice));  // rejects a mistyped name early
    return tokens;
  }
  tokens.fills_missing_roles |= choice == "safe-rlhf";
  tokens.special_tokens.insert(tokens.special_tokens.end(), format->control_tokens.begin(),
                               format->control_tokens.end());
  return tokens;
}

}  // namespace strain
