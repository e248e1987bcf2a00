#pragma once

#include <vector>

#include "trainer/chat/passages.h"

namespace strain::chat {

// A conversation, its text, and where its own texts stand in that.
struct RenderedChat {
  const ChatTemplate& chat_template;
  const Conversation& conversation;
  jinja::Rendering rendering;
  std::vector<Passage> passages;
};

// Passages of one message that follow each other in the text. A message can have several runs: Gemma writes
// a tool's result between a message's call and its content.
struct PassageRun {
  size_t message = 0;
  bool is_answer = false;
  Span span;
  Passage::Kind first_kind = Passage::Kind::kContent;
  bool has_call = false;
};

// In the order of the text.
std::vector<PassageRun> passage_runs_of(const RenderedChat& chat);

// Cuts the parts that are not to be learnt out of `spans`, which are in order.
std::vector<Span> without_excluded_parts(const std::vector<Span>& spans, const RenderedChat& chat);

}  // namespace strain::chat
