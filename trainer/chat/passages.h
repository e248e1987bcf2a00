#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trainer/chat/chat_template.h"

namespace strain::chat {

// A range of bytes in a rendered text.
struct Span {
  size_t begin = 0;
  size_t end = 0;
};

// A passage is one text from a conversation, such as a message's content, with what the template did to it.
struct Passage {
  enum class Kind {
    kContent,
    kReasoning,
    kCall,         // a tool call's name, or a string among its arguments
    kResult,       // a tool result stored in the assistant's message, as in Gemma's data
    kEmptyAnswer,  // the position of the content in an answer that has no rendered text
  };
  enum class Status { kUnknown, kWritten, kDropped };

  size_t message = 0;
  Kind kind = Kind::kContent;
  bool is_learned = true;  // false for a part that the record excludes from the loss
  Status status = Status::kUnknown;
  Span span;         // its position in the rendered text, without surrounding white space
  Span with_spaces;  // `span` plus as much of the passage's own white space as the template kept
};

// Locates each non-blank text of the conversation in `text`, which is the template's rendering of it. To do
// so, it renders the conversation again with numbered markers around the texts. That takes linear time, and
// works for templates that move, trim or drop texts, or that rewrite earlier turns.
std::vector<Passage> find_passages(const ChatTemplate& chat_template, const Conversation& conversation,
                                   std::string_view text);

}  // namespace strain::chat
