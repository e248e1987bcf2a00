#include <algorithm>
#include <functional>

#include "runtime/error.h"
#include "trainer/chat/answers.h"

namespace strain::chat {
namespace {

// Returns whether the answer that a {% generation %} block belongs to is learned. A block that contains none
// of an answer's texts, such as one with only an end token, belongs to the adjacent answer.
bool is_block_learned(const RenderedChat& chat, const std::vector<PassageRun>& runs, Span block) {
  const auto is_learned = [&](const PassageRun& run) {
    return chat.conversation.messages[run.message].is_learned;
  };
  const auto first = std::ranges::partition_point(runs, [&](const PassageRun& run) {
    return run.span.end < block.begin || (run.span.end == block.begin && run.span.begin < block.begin);
  });
  std::optional<bool> verdict;
  for (auto run = first; run != runs.end() && run->span.begin < block.end; ++run) {
    if (!run->is_answer) continue;
    if (verdict && *verdict != is_learned(*run)) {
      throw Error(
          "{} puts message {} and the answer before it in one {{% generation %}} block, but the record says "
          "to learn only one of the two. Mark both or neither to be learned.",
          chat.chat_template.name(), run->message + 1);
    }
    verdict = is_learned(*run);
  }
  if (verdict) return *verdict;
  const bool follows_answer = first != runs.begin() && first[-1].is_answer;
  if (!follows_answer && first != runs.end() && first->is_answer) return is_learned(*first);
  const auto earlier =
      std::find_if(std::make_reverse_iterator(first), runs.rend(), std::mem_fn(&PassageRun::is_answer));
  return earlier == runs.rend() || is_learned(*earlier);
}

}  // namespace

std::vector<Span> marked_answers(const RenderedChat& chat) {
  const std::vector<PassageRun> runs = passage_runs_of(chat);
  const std::vector<size_t>& marks = chat.rendering.marks;
  std::vector<Span> spans;
  for (size_t i = 0; i < marks.size(); i += 2) {
    if (const Span block{marks[i], marks[i + 1]}; is_block_learned(chat, runs, block)) spans.push_back(block);
  }
  return without_excluded_parts(spans, chat);
}

}  // namespace strain::chat
