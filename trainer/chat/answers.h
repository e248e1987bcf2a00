// Which bytes of a rendered conversation are learnt.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "trainer/chat/rendered_chat.h"
#include "trainer/chat/turn_delimiters.h"

namespace strain::chat {

// Both give the spans in order, without the messages and the parts that are not to be learnt.

// The template's own {% generation %} blocks.
std::vector<Span> marked_answers(const RenderedChat& chat);

// Each answer from the end of its generation prompt through its end token. `notes` gets what the user should
// know, as ChatEncoding::notes has it.
std::vector<Span> inferred_answers(const RenderedChat& chat, const TurnDelimiters& delimiters,
                                   std::set<std::string>& notes);

}  // namespace strain::chat
