// What a record gives a chat template beside the texts of its messages: tools, their calls, and variables.
#pragma once

#include "trainer/chat/conversation.h"
#include "trainer/data/columns/field.h"
#include "trainer/data/columns/unread_fields.h"

namespace strain {

// Adds one call or a list of them to the message. A bare one is put inside "function", where every template
// looks for it.
void read_calls(const Field& field, Message& message);

// From a record's "tools" or OpenAI's older "functions": a list of definitions, or the JSON text of one.
// Null if there are none.
ExactJson read_tools(const Field& record);

// From TRL's "chat_template_kwargs", and from the columns that are named as the usual variables are. Only the
// template can read them, so each is added to `unread`.
ExactJson read_variables(const Field& record, std::vector<UnreadField>& unread);

}  // namespace strain
