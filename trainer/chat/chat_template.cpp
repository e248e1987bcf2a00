#include "trainer/chat/chat_template.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain::chat {
namespace {

jinja::Template compile(const std::string& name, std::string_view source) {
  try {
    return jinja::Template(source);
  } catch (const Error& error) {
    throw Error("{} cannot be read: {}. Correct it, or give another template with --chat_template.", name,
                error.what());
  }
}

std::tm midnight_of(const std::string& date) {
  std::tm day{};
  if (strptime(date.c_str(), "%Y-%m-%d", &day) == nullptr) {
    throw Error("{} is not a date. Set --chat_template_date to a date such as 2025-01-31.", in_quotes(date));
  }
  return day;
}

ExactJson content_of(const Message& message) {
  if (message.joins_parts) return message.text();
  ExactJson content = message.content;
  for (const ContentPart& part : message.parts) content.push_back({{"type", "text"}, {"text", part.text}});
  return content;
}

// Returns the message as the template receives it. Like transformers, this omits missing content, and
// provides the reasoning under both of the keys that templates read.
ExactJson to_template_json(const Message& message) {
  ExactJson seen = message.keys;
  seen["role"] = message.role;
  if ((seen["content"] = content_of(message)).is_null()) seen.erase("content");
  const auto* key =
      std::ranges::find_if(kReasoningKeys, [&](const char* each) { return seen.contains(each); });
  if (key == kReasoningKeys.end()) return seen;
  const ExactJson& reasoning = message.keys[*key];
  ExactJson aliased{{"thinking", reasoning}};
  aliased.update(seen);
  aliased["reasoning_content"] = reasoning;
  return aliased;
}

}  // namespace

ChatTemplate::ChatTemplate(std::string name, std::string source, const Tokenizer& tokenizer,
                           const std::string& today)
    : name_(std::move(name)),
      source_(std::move(source)),
      compiled_(compile(name_, source_)),
      special_tokens_(tokenizer.named_special_tokens()),
      today_(midnight_of(today)) {}

jinja::Rendering ChatTemplate::render(const Conversation& conversation, bool add_generation_prompt) const {
  ExactJson variables = special_tokens_;
  variables["documents"] = nullptr;
  variables.update(conversation.variables);
  variables["tools"] = conversation.tools;
  variables["add_generation_prompt"] = add_generation_prompt;
  ExactJson& messages = variables["messages"] = ExactJson::array();
  for (const Message& message : conversation.messages) messages.push_back(to_template_json(message));
  try {
    return compiled_.render(variables, today_);
  } catch (const Error& error) {
    throw Error(
        "{} fails on this conversation: {}. Correct the record, or give another template with "
        "--chat_template.",
        name_, error.what());
  }
}

std::optional<std::string> ChatTemplate::try_render(const Conversation& conversation,
                                                    bool add_generation_prompt) const {
  try {
    return render(conversation, add_generation_prompt).text;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace strain::chat
