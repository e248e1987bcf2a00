#include "trainer/data/columns/messages.h"

#include <algorithm>
#include <array>

#include "runtime/error.h"
#include "trainer/data/columns/template_inputs.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

// Chat templates know the first seven roles. The rest are ShareGPT's names, and OpenAI's older name for a
// tool.
std::string role_of(const Field& field) {
  constexpr auto kRoles =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"system", "system"},
                                                                    {"developer", "developer"},
                                                                    {"user", "user"},
                                                                    {"assistant", "assistant"},
                                                                    {"tool", "tool"},
                                                                    {"ipython", "ipython"},
                                                                    {"environment", "environment"},
                                                                    {"human", "user"},
                                                                    {"gpt", "assistant"},
                                                                    {"chatgpt", "assistant"},
                                                                    {"bard", "assistant"},
                                                                    {"bing", "assistant"},
                                                                    {"model", "assistant"},
                                                                    {"bot", "assistant"},
                                                                    {"function_call", "assistant"},
                                                                    {"observation", "tool"},
                                                                    {"function", "tool"}});
  const std::string name = ascii_lower_case(field.text());
  for (const auto& [given, role] : kRoles) {
    if (given == name) return std::string(role);
  }
  field.refuse(fmt::format("is {}", in_quotes(field.text())), "Use system, user, assistant or tool");
}

void add_reasoning(const std::string& text, Message& message) {
  ExactJson& reasoning = message.keys["reasoning_content"];
  reasoning = (reasoning.is_string() ? reasoning.get<std::string>() : "") + text;
}

bool is_text_type(std::string_view type) {
  return type == "text" || type == "input_text" || type == "output_text";
}

// A tool's result may be any JSON value, including a list that is not a list of content parts.
bool is_structured_result(const Field& content, const Message& message) {
  if (canonical_role(message.role) != "tool" || !content || content.is_text()) return false;
  return !content.is_list() || std::ranges::none_of(content.items(), [](const Field& item) {
    const std::string type = item.is_object() && item["type"].is_text() ? item["type"].text() : "";
    const auto starts_type = [&](const char* start) { return type.starts_with(start); };
    return is_text_type(type) ||
           std::ranges::any_of(std::array{"image", "video", "audio", "input_"}, starts_type);
  });
}

}  // namespace

Message MessageReader::read(const Field& field) {
  Message message{.role = role_of(field.first_of({"role", "from"}))};
  for (const auto& [key, member] : field.members()) {
    if (key != "from" && key != "value" && key != "function_call") message.keys[key] = field.value()[key];
  }
  // This reserves the key's position, and read_calls() fills in its value.
  if (message.has_calls()) message.keys["tool_calls"] = nullptr;
  for (const char* key : kReasoningKeys) {
    if (field[key]) message.keys[key] = field[key].text();
  }
  message.is_learned = read_loss_flag(field, message).value_or(true);
  read_content(field, message);

  const bool has_more = message.has_calls() || message.has_reasoning();
  if (has_more && !message.is_answer()) {
    field.refuse("has reasoning or a tool call, which only an assistant's message can have");
  }
  if (!message.parts.empty()) {
    const bool learns_part = std::ranges::any_of(message.parts, &ContentPart::is_learned);
    if (learns_part && has_more && !message.is_learned) {
      field.refuse("is not to be learned, but one of its texts is",
                   "Mark the texts that are not to be learned instead");
    }
    if (!has_more) message.is_learned = learns_part;
  }
  if (canonical_role(message.role) == "tool") {
    // These keys only say which call a result belongs to. Many templates go by the order instead, so they
    // count as read.
    for (const char* key : {"name", "tool_call_id"}) field[key].value();
  }
  add_unread_members(field, UnreadField::Place::kMessage, unread_);
  return message;
}

std::vector<Message> MessageReader::read_all(const Field& list) {
  std::vector<Message> messages;
  for (const Field& item : list.items()) messages.push_back(read(item));
  return messages;
}

// Also reads tool calls, since ShareGPT and typed content parts keep them in the content.
void MessageReader::read_content(const Field& field, Message& message) {
  const Field role = field.first_of({"role", "from"}), content = field.first_of({"content", "value"});
  if (ascii_lower_case(role.text()) == "function_call") {
    read_calls(content, message);
  } else if (is_structured_result(content, message)) {
    message.content = content.value();
  } else if (content.is_list()) {
    read_parts(content, message);
  } else if (content) {
    message.content = content.text();
  }
  for (const char* key : {"tool_calls", "function_call"}) {
    if (!field[key].is_empty()) read_calls(field[key], message);
  }
  if (message.has_calls() && message.keys["tool_calls"].is_null()) message.keys.erase("tool_calls");
  const bool may_lack_content = message.has_calls() || message.has_reasoning() || field["function_calls"];
  if (!content && !may_lack_content) content.refuse("is missing or null");
}

// A part's own loss flag overrides that of its message.
void MessageReader::read_parts(const Field& list, Message& message) {
  for (const Field& part : list.items()) {
    const std::string type = part.is_object() ? part["type"].text() : "text";
    const Field payload = part.is_object() ? part.first_of({"text", "value", "content", type}) : part;
    const bool is_learned =
        (part.is_object() ? read_loss_flag(part, message) : std::nullopt).value_or(message.is_learned);
    if (is_text_type(type)) {
      if (message.has_calls() && !message.keys["tool_calls"].is_null()) {
        part.refuse("is text after a tool call, which no chat template can write");
      }
      message.parts.push_back({payload.text(), is_learned});
    } else if (type == "reasoning" || type == "thinking" || type == "tool_call") {
      if (is_learned != message.is_learned) {
        part.refuse("is marked differently from its message, which only a part of the type \"text\" can be");
      }
      type == "tool_call" ? read_calls(payload, message) : add_reasoning(payload.text(), message);
    } else {
      part.refuse(
          fmt::format("has the type {}, and strain trains on text, reasoning and tool_call", in_quotes(type)),
          "Remove the part");
    }
    if (part.is_object()) add_unread_members(part, UnreadField::Place::kRecord, unread_);
  }
  if (message.parts.empty()) message.content = "";
}

// Returns whether to train on a message or a part, or nothing if it does not say. The keys are those of
// OpenAI, Axolotl and ms-swift.
std::optional<bool> MessageReader::read_loss_flag(const Field& object, const Message& message) const {
  std::optional<bool> verdict;
  for (const char* key : {"weight", "loss_weight", "loss_scale", "loss", "train", "training"}) {
    const Field mark = object[key];
    if (mark.is_empty()) continue;
    const ExactJson& value = mark.value();
    const bool learns = value == 1 || value == true;
    const auto refuse = [&](std::string_view cause, std::string_view remedy) {
      mark.refuse(cause, fmt::format("{}, or give --ignore_columns {}", remedy, key));
    };
    if (!learns && value != 0 && value != false) refuse("is neither 0 nor 1", "Make it one of the two");
    if (verdict && *verdict != learns) refuse("contradicts another mark beside it", "Remove one of the two");
    if (learns && !message.is_answer() && !learns_everything_) {
      refuse("asks to learn a message that is not the assistant's",
             "To learn every token, give --assistant_only_loss false. Otherwise remove the mark");
    }
    if (!learns && learns_everything_) {
      refuse("asks not to learn a text, but --assistant_only_loss false learns every token",
             "Leave that flag out");
    }
    verdict = learns;
  }
  return verdict;
}

}  // namespace strain
