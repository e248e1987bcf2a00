#include "trainer/chat/omissions.h"

#include <map>

#include "runtime/error.h"

namespace strain::chat {
namespace {

std::string name_of(Passage::Kind kind, const Message& message) {
  if (kind == Passage::Kind::kReasoning) return "reasoning";
  if (kind == Passage::Kind::kCall) return "a tool call";
  if (kind == Passage::Kind::kResult || canonical_role(message.role) == "tool") return "a tool's result";
  return message.is_answer() ? "the text of an answer" : fmt::format("a {} message", message.role);
}

[[noreturn]] void refuse_omission(const RenderedChat& chat, size_t message, std::string_view what) {
  throw Error(
      "{} does not write message {} ({}), which the model should learn. Set --chat_template to a template "
      "that writes it, or "
      "remove the record.",
      chat.chat_template.name(), message + 1, what);
}

bool drops_tools(const RenderedChat& chat) {
  if (chat.conversation.tools.is_null()) return false;
  Conversation without = chat.conversation;
  without.tools = nullptr;
  return chat.chat_template.try_render(without) == chat.rendering.text;
}

}  // namespace

void check_omissions(const RenderedChat& chat, std::set<std::string>& notes) {
  const auto note = [&](std::string_view what) {
    notes.insert(fmt::format("dropped {}, as the chat template does, in", what));
  };
  // Reasoning may be given under two keys, and a template may write only some values of a call or a result.
  // So a kind of text counts as dropped from a message only if none of it is written.
  std::map<std::pair<size_t, Passage::Kind>, bool> is_kept;
  for (const Passage& passage : chat.passages) {
    const bool must_be_written = passage.kind == Passage::Kind::kEmptyAnswer;
    is_kept[{passage.message, passage.kind}] |= must_be_written ? passage.status == Passage::Status::kWritten
                                                                : passage.status != Passage::Status::kDropped;
  }
  std::optional<std::pair<size_t, std::string>> first_loss;
  bool learns_text = false;
  for (const auto& [key, kept] : is_kept) {
    const auto [index, kind] = key;
    const Message& message = chat.conversation.messages[index];
    const bool is_learned = message.is_answer() && message.is_learned;
    if (kind == Passage::Kind::kEmptyAnswer) {
      if (is_learned && !kept)
        refuse_omission(chat, index, message.has_calls() ? "a tool call" : "an answer");
    } else if (kept) {
      learns_text |= is_learned;
    } else {
      note(name_of(kind, message));
      if (is_learned && !first_loss) first_loss.emplace(index, name_of(kind, message));
    }
  }
  if (first_loss && !learns_text) refuse_omission(chat, first_loss->first, first_loss->second);
  if (drops_tools(chat)) note("the tools");
}

}  // namespace strain::chat
