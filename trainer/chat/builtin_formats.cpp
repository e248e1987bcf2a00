#include "trainer/chat/builtin_formats.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/chat/jinja/python_json.h"

namespace strain::chat {

std::span<const BuiltinFormat> builtin_formats() {
  static const std::vector<std::string_view> chat_ml{"<|im_start|>", "<|im_end|>"};
  static const std::vector<std::string_view> llama3{"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"};
  // clang-format off
  static const std::vector<BuiltinFormat> all{
      {.name = "chatml", .file = "chatml", .switches = {{"starts_with_bos", false}, {"trims", false}},
       .control_tokens = chat_ml, .has_tool_role = true},
      {.name = "qwen2.5", .file = "qwen",
       .default_system = "You are Qwen, created by Alibaba Cloud. You are a helpful assistant.",
       .control_tokens = chat_ml, .has_tool_role = true, .has_tools = true},
      {.name = "qwen3", .file = "qwen", .enabled_variable = "thinks",
       .control_tokens = chat_ml, .has_tool_role = true, .has_tools = true, .has_reasoning = true},
      {.name = "llama3", .file = "llama3", .switches = {{"starts_with_bos", true}, {"trims", true}},
       .control_tokens = llama3},
      {.name = "llama3.1", .file = "llama3", .enabled_variable = "dates",
       .switches = {{"starts_with_bos", true}, {"trims", true}}, .control_tokens = llama3},
      {.name = "llama2", .file = "llama2", .switches = {{"trims", true}}, .alternates = true},
      {.name = "mistral", .file = "mistral",
       .switches = {{"starts_with_bos", true}, {"trims", false}, {"trims_answers", true}, {"system_goes_last", true},
                    {"space_before_opening", false}, {"space_after_opening", true}, {"space_before_closing", false},
                    {"space_after_closing", true}, {"space_after_answer", false}},
       .alternates = true},
      {.name = "alpaca", .file = "alpaca",
       .switches = {{"starts_with_bos", false}, {"trims", false}, {"has_preamble", true}},
       .alternates = true, .uses_tokenizer_prefix = true},
      {.name = "safe-rlhf", .file = "safe-rlhf", .switches = {{"starts_with_bos", false}},
       .alternates = true, .has_system = false, .uses_tokenizer_prefix = true},
      {.name = "plain", .file = "plain", .switches = {{"starts_with_bos", false}}, .uses_tokenizer_prefix = true}};
  // clang-format on
  return all;
}

const BuiltinFormat* find_builtin_format(std::string_view name) {
  const auto found = std::ranges::find(builtin_formats(), name, &BuiltinFormat::name);
  return found == builtin_formats().end() ? nullptr : &*found;
}

std::string builtin_format_choices() {
  std::string text;
  for (const BuiltinFormat& format : builtin_formats()) {
    if (!text.empty()) text += &format == &builtin_formats().back() ? " or " : ", ";
    text += format.name;
  }
  return text;
}

ExactJson BuiltinFormat::default_settings() const {
  ExactJson settings;
  for (const Switch& each : switches) settings[std::string(each.name)] = each.is_on;
  settings["default_system"] = default_system.empty() ? ExactJson() : ExactJson(default_system);
  return settings;
}

std::string BuiltinFormat::source(const ExactJson& settings) const {
  std::string text;
  for (const auto& [key, value] : settings.items()) {
    text +=
        fmt::format("{{%- set {} = {} %}}\n", key, value.is_null() ? "none" : jinja::to_python_json(value));
  }
  if (!enabled_variable.empty()) text += fmt::format("{{%- set {} = true %}}\n", enabled_variable);
  return text.append(embedded_template("start")).append(embedded_template(file));
}

void BuiltinFormat::require_supported(const Conversation& conversation) const {
  const auto refuse = [&](const char* part, const char* alternatives) {
    throw Error(
        "the chat format {} does not support {}. Set --chat_template to {}, or remove that from the data.",
        name, part, alternatives);
  };
  if (!conversation.tools.is_null() && !has_tools) refuse("tools", "qwen2.5 or qwen3");
  bool is_users_turn = true;
  for (const Message& message : conversation.messages) {
    if (message.has_calls() && !has_tools) refuse("a tool call", "qwen2.5 or qwen3");
    if (message.has_reasoning() && !has_reasoning) refuse("reasoning", "qwen3");
    if (message.role == "tool" && !has_tool_role) refuse("a tool's message", "chatml, qwen2.5 or qwen3");
    if (message.role == "system" && !has_system) refuse("a system message", "another format");
    if (!alternates || (message.role == "system" && &message == conversation.messages.data())) continue;
    if (const char* wanted = is_users_turn ? "user" : "assistant"; message.role != wanted) {
      throw Error(
          "message {} has the role {}, but in the chat format {} it is the {}'s turn. Correct the record.",
          &message - conversation.messages.data() + 1, message.role, name, wanted);
    }
    is_users_turn = !is_users_turn;
  }
}

}  // namespace strain::chat
