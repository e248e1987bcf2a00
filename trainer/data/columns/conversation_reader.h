#pragma once

#include <span>
#include <string>
#include <vector>

#include "trainer/data/columns/conversation.h"
#include "trainer/data/columns/messages.h"
#include "trainer/data/records.h"

namespace strain {

// What the readers of conversations and of preference pairs share. An object reads one record, which must
// outlive it.
class ConversationReader {
 public:
  ConversationReader(const ConversationReader&) = delete;
  ConversationReader& operator=(const ConversationReader&) = delete;

 protected:
  // `ignored` is --ignore_columns, and `learns_everything` is set by --assistant_only_loss false.
  ConversationReader(const Record& record, std::span<const std::string> ignored, bool learns_everything);
  ~ConversationReader() = default;

  Field message_list() const { return root_.first_of({"messages", "conversations", "conversation"}); }

  // Reads a list of messages, or a text as one message of this role.
  std::vector<Message> messages_or_text(const Field& field, const char* role);

  // Reads either a list of messages, or a list of texts that alternate between the user and the assistant.
  std::vector<Message> read_dialogue(const Field& list);

  // Adds what any layout may have: a system prompt, a history, tools and template variables.
  void add_shared_columns(Conversation& conversation);

  // Returns the result with the unread columns added, under the names that the record gives them.
  SftRecord finish();

  const Record& record_;
  ExactJson values_;
  FieldLog log_;
  Field root_;
  bool learns_everything_;
  SftRecord result_;
  MessageReader messages_;
};

}  // namespace strain
