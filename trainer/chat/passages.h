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

// One of a conversation's own texts, and what a template did with it.
struct Passage {
  enum class Kind {
    kContent,
    kReasoning,
    kCall,         // a call's name, or a text among its arguments
    kResult,       // a tool's result that is kept in the assistant's message, as Gemma's data does
    kEmptyAnswer,  // the place of the content in an answer of which nothing else is written
  };
  enum class Status { kUnknown, kWritten, kDropped };

  size_t message = 0;
  Kind kind = Kind::kContent;
  bool is_learned = true;  // false for a part that the record excludes
  Status status = Status::kUnknown;
  Span span;         // where it is written, without the white space around it
  Span with_spaces;  // the same, with as much of its own white space as the template kept
};

// Finds where `text`, which is the template's rendering of the conversation, holds each text that is not
// blank. The conversation is rendered once more with numbered markers around its texts. That takes linear
// time, and holds for templates that move, trim or drop texts, or rewrite earlier turns.
std::vector<Passage> find_passages(const ChatTemplate& chat_template, const Conversation& conversation,
                                   std::string_view text);

}  // namespace strain::chat
