// The formats that --chat_template takes by name. Their Jinja is in formats/.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/chat/conversation.h"

namespace strain::chat {

struct BuiltinFormat {
  // A detail in which the models that use the format differ. It is a variable of the template.
  struct Switch {
    std::string_view name;
    bool is_on;  // unless the model's own template says otherwise
  };

  std::string_view name;
  std::string_view file;              // in formats/, without .jinja
  std::string_view enabled_variable;  // a variable that is true, where two formats share the file
  std::vector<Switch> switches;
  std::string_view default_system;
  std::vector<std::string_view> control_tokens;  // the last ends a turn; with none, the eos token does

  bool alternates = false;  // the user and the assistant must take turns
  bool has_system = true;
  bool has_tool_role = false;
  bool has_tools = false;
  bool has_reasoning = false;
  bool uses_tokenizer_prefix = false;  // it starts with what the tokenizer puts before ordinary text

  // Its switches and default system message as they usually are, by their names in the template.
  ExactJson default_settings() const;

  // The whole template, which sets `settings` and so needs only apply_chat_template's variables.
  std::string source(const ExactJson& settings) const;

  // Throws if the conversation has a part that the format has no place for. Its roles are the usual ones.
  void require_supported(const Conversation& conversation) const;
};

std::span<const BuiltinFormat> builtin_formats();

// Null if there is none of that name.
const BuiltinFormat* find_builtin_format(std::string_view name);

// "chatml, qwen2.5, ... or plain"
std::string builtin_format_choices();

// The text of formats/NAME.jinja.
std::string_view embedded_template(std::string_view name);

}  // namespace strain::chat
