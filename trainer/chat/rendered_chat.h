#pragma once

#include <vector>

#include "trainer/chat/passages.h"

namespace strain::chat {

// A conversation, its rendered text, and the positions of its passages in that text.
struct RenderedChat {
  const ChatTemplate& chat_template;
  const Conversation& conversation;
  jinja::Rendering rendering;
  std::vector<Passage> passages;
};

// Consecutive passages of one message in the rendered text. A message can have several such runs: Gemma, for
// example, writes a tool result between a message's tool call and its content.
struct PassageRun {
  size_t message = 0;
  bool is_answer = false;
  Span span;
  Passage::Kind first_kind = Passage::Kind::kContent;
  bool has_call = false;
};

// Returns the runs in the order in which they appear in the text.
std::vector<PassageRun> passage_runs_of(const RenderedChat& chat);

// Removes the parts that the record excludes from the loss. `spans` must be in order.
std::vector<Span> without_excluded_parts(const std::vector<Span>& spans, const RenderedChat& chat);

}  // namespace strain::chat
