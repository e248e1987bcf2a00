// Probes are short conversations that are rendered to find out how a template behaves. Their texts are
// numbers, because no template contains these itself and a change of case does not affect them.
#pragma once

#include <string>

#include "trainer/chat/conversation.h"

namespace strain::chat::probe {

inline constexpr const char* kInstructions = "73409121";
inline constexpr const char* kQuestion = "73409122";
inline constexpr const char* kAnswer = "73409123";
inline constexpr const char* kNextQuestion = "73409124";
inline constexpr const char* kLastAnswer = "73409125";
inline constexpr const char* kReasoning = "73409126";
inline constexpr const char* kArgument = "73409127";  // the argument of the last tool call
inline constexpr const char* kResult = "73409128";

// Returns four messages: kQuestion, kAnswer, kNextQuestion and kLastAnswer.
Conversation two_exchanges();

// Returns two_exchanges() with tool use after the first question: an assistant message with `calls` tool
// calls, followed by a result for each.
Conversation tool_use(int calls = 1);

// Returns the conversation with only its first `count` messages.
Conversation first_messages(Conversation conversation, size_t count);

}  // namespace strain::chat::probe
