// Reads what a record gives a chat template besides its messages' texts: tools, tool calls and variables.
#pragma once

#include "trainer/chat/conversation.h"
#include "trainer/data/columns/field.h"
#include "trainer/data/columns/unread_fields.h"

namespace strain {

// Adds one tool call, or a list of them, to the message. A call with no "function" key is wrapped in one,
// because every template looks for it there.
void read_calls(const Field& field, Message& message);

// Reads a record's "tools", or OpenAI's older "functions". Either is a list of definitions, or that list as
// JSON text. Returns null if there are none.
ExactJson read_tools(const Field& record);

// Reads TRL's "chat_template_kwargs", and the columns that are named after common template variables. Only
// the template can use them, so each is added to `unread`.
ExactJson read_variables(const Field& record, std::vector<UnreadField>& unread);

}  // namespace strain
