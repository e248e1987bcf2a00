#pragma once

#include <optional>
#include <vector>

#include "trainer/chat/conversation.h"
#include "trainer/data/columns/field.h"
#include "trainer/data/columns/unread_fields.h"

namespace strain {

// Reads messages with "role" and "content", or ShareGPT's "from" and "value".
class MessageReader {
 public:
  // Keys that the reader does not know are appended to `unread`. `learns_everything` is set by
  // --assistant_only_loss false.
  MessageReader(std::vector<UnreadField>& unread, bool learns_everything)
      : unread_(unread), learns_everything_(learns_everything) {}

  Message read(const Field& field);
  std::vector<Message> read_all(const Field& list);

 private:
  void read_content(const Field& field, Message& message);
  void read_parts(const Field& list, Message& message);
  std::optional<bool> read_loss_flag(const Field& object, const Message& message) const;

  std::vector<UnreadField>& unread_;
  bool learns_everything_;
};

}  // namespace strain
