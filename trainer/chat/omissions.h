#pragma once

#include <set>
#include <string>

#include "trainer/chat/rendered_chat.h"

namespace strain::chat {

// Templates silently drop what they cannot represent, in transformers too. This adds a note for each kind of
// text that was dropped. It throws if an answer that should be learned is not rendered at all, or if nothing
// is left to learn.
void check_omissions(const RenderedChat& chat, std::set<std::string>& notes);

}  // namespace strain::chat
