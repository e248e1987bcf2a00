// Finds the byte ranges of a rendered conversation that the model learns. Both functions return the spans in
// order, and leave out the messages and parts that the record excludes from the loss.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "trainer/chat/rendered_chat.h"
#include "trainer/chat/turn_delimiters.h"

namespace strain::chat {

// Returns the spans of the template's {% generation %} blocks.
std::vector<Span> marked_answers(const RenderedChat& chat);

// Infers the spans for a template that has no such blocks. Each runs from the end of an answer's generation
// prompt through its end token. Warnings are added to `notes`, in the form of ChatEncoding::notes.
std::vector<Span> inferred_answers(const RenderedChat& chat, const TurnDelimiters& delimiters,
                                   std::set<std::string>& notes);

}  // namespace strain::chat
