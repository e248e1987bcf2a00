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

// A record for supervised fine-tuning, in the one form that all the supported layouts are read into.
struct SftRecord {
  // There is one conversation, unless the record lists several `instances` of an instruction.
  std::vector<Conversation> conversations;
  std::optional<std::string> text;  // set instead if the record is a plain `text`
  std::vector<UnreadField> unread;

  // Returns the names of the unread fields that the chat template does not read either. Throws if one of them
  // looks as if it should affect training.
  std::vector<std::string> unread_by(const ChatFormat& chat) const;
};

// Returns the names of the columns that hold a list. A CSV file has them as JSON text.
std::vector<std::string> list_columns();

// Reads a record of `messages`, ShareGPT's `conversations`, `prompt` and `completion`, Alpaca's
// `instruction`, `input` and `output`, safe-rlhf's `input` and `answer` or `dialogue`, or `text`. Throws for
// any other record, or if a conversation has nothing to learn. The caller adds the file and the line to the
// error.
SftRecord conversations_of(const Record& record, const Recipe& recipe = {});

// Reads a record of `messages` or a `prompt`, as one conversation that awaits its next answer. The kind is
// kCompletion if the record has only a plain text.
SftRecord prompt_of(const Record& record);

}  // namespace strain
