#include "trainer/chat/rendered_chat.h"

#include <algorithm>

namespace strain::chat {

std::vector<PassageRun> passage_runs_of(const RenderedChat& chat) {
  std::vector<Passage> written = chat.passages;
  std::erase_if(written, [](const Passage& each) { return each.status != Passage::Status::kWritten; });
  std::ranges::stable_sort(written, {},
                           [](const Passage& each) { return std::pair(each.span.begin, each.message); });
  std::vector<PassageRun> runs;
  for (const Passage& passage : written) {
    const bool is_answer =
        chat.conversation.messages[passage.message].is_answer() && passage.kind != Passage::Kind::kResult;
    if (runs.empty() || runs.back().message != passage.message || runs.back().is_answer != is_answer) {
      runs.push_back({passage.message, is_answer, passage.span, passage.kind});
    }
    runs.back().span.end = std::max(runs.back().span.end, passage.span.end);
    runs.back().has_call |= passage.kind == Passage::Kind::kCall;
  }
  return runs;
}

std::vector<Span> without_excluded_parts(const std::vector<Span>& spans, const RenderedChat& chat) {
  std::vector<Span> holes, kept;
  for (const Passage& passage : chat.passages) {
    if (!passage.is_learned && passage.status == Passage::Status::kWritten)
      holes.push_back(passage.with_spaces);
  }
  std::ranges::sort(holes, {}, &Span::begin);
  auto hole = holes.begin();
  for (Span span : spans) {
    const size_t first = span.begin;
    for (; hole != holes.end() && hole->begin < span.end; ++hole) {
      if (hole->begin > span.begin) kept.push_back({span.begin, hole->begin});
      span.begin = std::max(span.begin, hole->end);
      if (hole->end > span.end) break;
    }
    if (span.begin < span.end || span.begin == first) kept.push_back(span);
  }
  return kept;
}

}  // namespace strain::chat
