#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trainer/chat/conversation.h"
#include "trainer/data/columns/unread_fields.h"
#include "trainer/data/recipe.h"

namespace strain {

class ChatFormat;
struct Record;

struct SftRecord {
  std::vector<Conversation>
      conversations;                // one, unless the record lists several `instances` of an instruction
  std::optional<std::string> text;  // in place of those, where the record is a plain `text`
  std::vector<UnreadField> unread;

  // The names of the fields that the chat template does not read either. An Error if one of them matters.
  std::vector<std::string> unread_by(const ChatFormat& chat) const;
};

// The columns that hold a list, which a table spells out as JSON.
std::vector<std::string> list_columns();

// Reads a record of `messages`, ShareGPT's `conversations`, `prompt` and `completion`, Alpaca's
// `instruction`, `input` and `output`, safe-rlhf's `input` and `answer` or `dialogue`, or `text`. Each
// conversation has something to learn. Anything else is an Error, which lacks the file and the line.
SftRecord conversations_of(const Record& record, const Recipe& recipe = {});

// Reads a record of `messages` or a `prompt`, as one conversation that awaits its next answer. Its kind is
// kCompletion if it is no more than a text.
SftRecord prompt_of(const Record& record);

}  // namespace strain
