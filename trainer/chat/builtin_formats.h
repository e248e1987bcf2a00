// The formats that --chat_template accepts by name. Their Jinja source is in formats/. Fingerprints include
// that source, so even an edit to a Jinja comment there changes them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/chat/conversation.h"

namespace strain::chat {

struct BuiltinFormat {
  // A boolean template variable, for a detail that differs between the models that use the format.
  struct Switch {
    std::string_view name;
    bool is_on;  // the default, used unless the model's own template differs
  };

  std::string_view name;
  std::string_view file;              // the file's name in formats/, without .jinja
  std::string_view enabled_variable;  // set to true, to tell apart two formats that share a file
  std::vector<Switch> switches;
  std::string_view default_system;
  std::vector<std::string_view> control_tokens;  // the last ends a turn; if empty, the eos token does

  bool alternates = false;  // whether user and assistant messages must alternate
  bool has_system = true;
  bool has_tool_role = false;
  bool has_tools = false;
  bool has_reasoning = false;
  bool uses_tokenizer_prefix = false;  // whether it starts with BOS if the tokenizer adds BOS to plain text

  // Returns the default switches and system message, keyed by their variable names in the template.
  ExactJson default_settings() const;

  // Returns the complete template. It begins by assigning `settings`, so it needs only the variables that
  // apply_chat_template provides.
  std::string source(const ExactJson& settings) const;

  // Throws if the conversation has something that the format cannot represent. Its roles must already have
  // been mapped by canonical_role().
  void require_supported(const Conversation& conversation) const;
};

std::span<const BuiltinFormat> builtin_formats();

// Returns null if no format has this name.
const BuiltinFormat* find_builtin_format(std::string_view name);

// Returns the list of names for messages: "chatml, qwen2.5, ... or plain".
std::string builtin_format_choices();

// Returns the text of formats/NAME.jinja, which is compiled into the program.
std::string_view embedded_template(std::string_view name);

}  // namespace strain::chat
