#include "trainer/chat/chat_encoder.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/chat/answers.h"
#include "trainer/chat/omissions.h"
#include "trainer/chat/tags.h"
#include "trainer/tokenizer/characters.h"

namespace strain::chat {

ChatEncoder::ChatEncoder(ChatTemplate chat_template, const Tokenizer& tokenizer, const BuiltinFormat* builtin,
                         std::vector<int32_t> first_ids)
    : template_(std::move(chat_template)),
      tokenizer_(tokenizer),
      builtin_(builtin),
      first_ids_(std::move(first_ids)),
      is_alpaca_(template_.source().ends_with(embedded_template("alpaca"))),
      is_safe_rlhf_(template_.source().ends_with(embedded_template("safe-rlhf"))) {
  if (builtin != nullptr) return;
  forms_ = InputForms::of(template_);
  try {
    default_delimiters_ = TurnDelimiters::of(template_, forms_, ExactJson::object());
  } catch (const Error&) {
    // encode() reports the error later, if a conversation needs the delimiters.
  }
}

ChatEncoding ChatEncoder::encode(const Conversation& conversation, bool learns_everything) const {
  const Conversation given = prepared(conversation);
  RenderedChat chat{template_, given, template_.render(given)};
  const std::string& text = chat.rendering.text;
  chat.passages = find_passages(template_, given, text);
  ChatEncoding result{.ids = first_ids_};
  check_omissions(chat, result.notes);

  std::vector<Span> answers;
  if (learns_everything) {
    answers = {{0, text.size()}};
  } else if (template_.marks_answers()) {
    answers = marked_answers(chat);
  } else if (default_delimiters_ && given.variables.empty()) {
    answers = inferred_answers(chat, *default_delimiters_, result.notes);
  } else {
    answers = inferred_answers(chat, TurnDelimiters::of(template_, forms_, given.variables), result.notes);
  }

  check_boundary_cost(chat, answers.size());
  std::vector<size_t> offsets;
  for (const Span& answer : answers) offsets.insert(offsets.end(), {answer.begin, answer.end});
  std::vector<TokenBoundary> boundaries;
  std::ranges::copy(tokenizer_.encode_without_special_tokens(text, offsets, boundaries),
                    std::back_inserter(result.ids));
  result.is_answer.resize(result.ids.size(), learns_everything);
  for (size_t i = 0; i < boundaries.size(); i += 2) {
    // A token that straddles the start of an answer is learned. safe-rlhf instead masks as many tokens as the
    // prompt has when it is encoded on its own.
    const int64_t first = is_safe_rlhf_ ? boundaries[i].alone : boundaries[i].ended;
    for (int64_t at = first; at < boundaries[i + 1].started; ++at)
      result.is_answer[first_ids_.size() + at] = true;
  }
  return result;
}

std::vector<int32_t> ChatEncoder::generation_prompt(const Conversation& conversation) const {
  std::vector<int32_t> ids = first_ids_;
  const std::string text = template_.render(prepared(conversation), /*add_generation_prompt=*/true).text;
  std::ranges::copy(tokenizer_.encode_without_special_tokens(text), std::back_inserter(ids));
  return ids;
}

std::vector<int32_t> ChatEncoder::end_of_turn_ids() const {
  std::vector<int32_t> ids;
  const auto add = [&](std::optional<int32_t> id) {
    if (id && std::ranges::count(ids, *id) == 0) ids.push_back(*id);
  };
  if (builtin_ != nullptr) {
    add(builtin_->control_tokens.empty() ? tokenizer_.roles().eos
                                         : tokenizer_.id_of(builtin_->control_tokens.back()));
  }
  if (!default_delimiters_) return ids;
  for (const std::string& stop : default_delimiters_->stops) {
    // A tag that takes several tokens cannot serve as a stop token, because its last token is just ">".
    const std::vector<int32_t> stop_ids = tokenizer_.encode_without_special_tokens(stop);
    if (!stop_ids.empty() && tokenizer_.is_special(stop_ids.back())) {
      add(stop_ids.back());
    } else if (!trailing_tag(stop).empty()) {
      add(tokenizer_.id_of(trailing_tag(stop)));
    }
  }
  return ids;
}

bool ChatEncoder::reads_message_key(const Conversation& conversation, const std::string& key) const {
  const auto mentions_after = [&](char before) {
    return template_.source().find(before + key) != std::string::npos;
  };
  if (!mentions_after('.') && !mentions_after('\'') && !mentions_after('"')) return false;
  Conversation given = prepared(conversation);
  const std::string with_key = template_.render(given).text;
  for (Message& message : given.messages) message.keys.erase(key);
  return template_.try_render(given) != with_key;
}

Conversation ChatEncoder::prepared(const Conversation& conversation) const {
  if (conversation.messages.empty()) throw Error("the conversation has no messages. Remove the record.");
  for (const Message& message : conversation.messages) {
    if (message.content.is_string()) text::require_utf8(message.content.get_ref<const std::string&>());
  }
  Conversation given = conversation;
  insert_instruction_input(given);
  given = forms_.convert(std::move(given));
  if (builtin_ == nullptr) return given;
  builtin_->require_supported(given);
  if (builtin_->control_tokens.empty() && !tokenizer_.roles().eos) {
    throw Error(
        "the tokenizer in {} has no eos_token to end an answer with. Set one in tokenizer_config.json.",
        tokenizer_.files().front().parent_path().string());
  }
  return given;
}

// Throws if locating the answers would take too long. The tokenizer locates a boundary by encoding again from
// the last added token before it, which takes quadratic time when many boundaries have no added token between
// them.
void ChatEncoder::check_boundary_cost(const RenderedChat& chat, size_t answers) const {
  constexpr size_t kMaxBytes = 64 << 20;
  const size_t max_spans = kMaxBytes / (chat.rendering.text.size() + 1);
  const size_t excluded_parts = std::ranges::count(chat.passages, false, &Passage::is_learned);
  if (answers <= max_spans || (excluded_parts <= max_spans && !end_of_turn_ids().empty())) return;
  throw Error(
      "the conversation is too long for the {} separate spans that the model should learn, because no "
      "special token separates them. Split the conversation, or add the template's end token with "
      "--add_special_tokens.",
      answers);
}

// Only Alpaca's format has a separate section for an instruction's input. In all other formats, the input is
// appended to the instruction.
void ChatEncoder::insert_instruction_input(Conversation& conversation) const {
  const auto instruction = std::find_if(conversation.messages.rbegin(), conversation.messages.rend(),
                                        [](const Message& each) { return each.role == "user"; });
  if (conversation.input.empty() || instruction == conversation.messages.rend()) return;
  if (is_alpaca_) {
    instruction->keys["input"] = conversation.input;
  } else {
    instruction->content = instruction->text() + (is_safe_rlhf_ ? " " : "\n\n") + conversation.input;
  }
}

}  // namespace strain::chat
