// Short conversations that show how a template behaves. Their texts are numbers, which no template
// holds itself, and which stay as they are if it changes their case.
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
inline constexpr const char* kArgument = "73409127";  // of the last call
inline constexpr const char* kResult = "73409128";

// A question, an answer, the next question and the last answer.
Conversation two_exchanges();

// A question, a message with so many calls, a result for each, and then as in two_exchanges() from the answer
// on.
Conversation tool_use(int calls = 1);

// Only the first `count` messages.
Conversation first_messages(Conversation conversation, size_t count);

}  // namespace strain::chat::probe
