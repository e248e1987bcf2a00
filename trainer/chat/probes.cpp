#include "trainer/chat/probes.h"

#include <fmt/core.h>

namespace strain::chat::probe {

Conversation two_exchanges() {
  return {
      .messages = {
          {"user", kQuestion}, {"assistant", kAnswer}, {"user", kNextQuestion}, {"assistant", kLastAnswer}}};
}

Conversation tool_use(int calls) {
  Conversation conversation = two_exchanges();
  conversation.tools = ExactJson::parse(R"([{"type": "function", "function": {
      "name": "look", "description": "Looks.", "parameters": {"type": "object", "required": ["at"],
      "properties": {"at": {"type": "string", "description": "Where."}}}}}])");
  std::vector<Message> steps{{"assistant", ""}};
  for (int i = 1; i <= calls; ++i) {
    const std::string id = fmt::format("call{:05}", i);  // Mistral's templates require nine characters
    const ExactJson function{{"name", "look"}, {"arguments", {{"at", i == calls ? kArgument : "it"}}}};
    steps.front().keys["tool_calls"].push_back({{"id", id}, {"type", "function"}, {"function", function}});
    steps.push_back({.role = "tool", .content = kResult, .keys = {{"name", "look"}, {"tool_call_id", id}}});
  }
  conversation.messages.insert(conversation.messages.begin() + 1, steps.begin(), steps.end());
  return conversation;
}

Conversation first_messages(Conversation conversation, size_t count) {
  conversation.messages.resize(count);
  return conversation;
}

}  // namespace strain::chat::probe
