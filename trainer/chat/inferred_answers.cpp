#include "trainer/chat/answers.h"

#include <algorithm>

#include "trainer/chat/tags.h"
#include "trainer/io/unicode.h"

namespace strain::chat {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

// Finds the longest suffix of `header` that occurs in `gap`. A suffix is enough, because the start of a
// header depends on the preceding message. Suffixes that begin inside a word or a tag are not tried.
std::optional<Span> find_header(std::string_view gap, std::string_view header) {
  do {
    if (const size_t at = gap.find(header); at != kNotFound) return Span{at, at + header.size()};
    size_t step = leading_tag(header).size();
    if (step == 0) step = header.find_first_of("<[ \n", 1);
    header.remove_prefix(std::min(step, header.size()));
  } while (!trimmed(header).empty());
  return std::nullopt;
}

class AnswerFinder {
 public:
  AnswerFinder(const RenderedChat& chat, const TurnDelimiters& delimiters, std::set<std::string>& notes)
      : chat_(chat),
        text_(chat.rendering.text),
        delimiters_(delimiters),
        notes_(notes),
        runs_(passage_runs_of(chat)) {}

  std::vector<Span> find() {
    std::vector<Span> spans;
    size_t done = 0;
    for (size_t i = 0; i < runs_.size(); ++i) {
      const PassageRun& run = runs_[i];
      if (run.is_answer) {
        const size_t end = end_of(i);
        if (is_learned(run)) spans.push_back({start_of(i, done, end), end});
        done = end;
      }
      done = std::max(done, run.span.end);
    }
    return spans;
  }

 private:
  bool is_learned(const PassageRun& run) const { return chat_.conversation.messages[run.message].is_learned; }

  std::string_view between(size_t begin, size_t end) const {
    return text_.substr(begin, std::max(begin, end) - begin);
  }

  // Returns the offset at which the answer in runs_[index] starts. Text before `from` belongs to earlier
  // messages.
  size_t start_of(size_t index, size_t from, size_t end) {
    const PassageRun& run = runs_[index];
    std::optional<Span> best;
    std::string_view prefill;
    for (const TurnDelimiters::Opening& opening : delimiters_.openings) {
      const std::optional<Span> found = find_header(between(from, run.span.begin), opening.header);
      if (!found || (best && found->end - found->begin <= best->end - best->begin)) continue;
      best = found;
      prefill = opening.prefill;
    }
    if (best) {
      size_t start = from + best->end;
      // After a tool result, a template may write the normal header even though its generation prompt has
      // none.
      const auto usual = find_header(between(start, run.span.begin), delimiters_.openings.front().header);
      if (usual && usual->begin == 0) start += usual->end;
      return start + prefilled_bytes(between(start, end), prefill, run);
    }
    // Without a header, the answer either continues the previous answer's turn or starts at its own first
    // text.
    if (index > 0 && runs_[index - 1].is_answer) return from;
    if (run.first_kind != Passage::Kind::kCall) return run.span.begin;
    return from + common_prefix(between(from, run.span.begin), delimiters_.openings.front().header).size();
  }

  // Returns how many leading bytes of the answer the generation prompt already contains. The model never
  // generates those, so it does not learn them.
  size_t prefilled_bytes(std::string_view answer, std::string_view prefill, const PassageRun& run) {
    if (prefill.empty()) return 0;
    if (answer.starts_with(prefill)) {
      // Tokenizers merge line breaks, so a break right after the prompt's own belongs to the prompt's token.
      return prefill.size() +
             (prefill.ends_with('\n') && answer.substr(prefill.size()).starts_with('\n') ? 1 : 0);
    }
    // When a template drops an earlier answer's reasoning, it may write the prompt for non-reasoning mode.
    if (prefill == kReasoningStart && answer.starts_with(kReasoningEnd)) return kReasoningEnd.size();
    // A prompt that contains an empty reasoning block turns reasoning off.
    if (!prefill.starts_with(kReasoningStart) || !answer.starts_with(kReasoningStart)) return 0;
    const std::string_view closing = prefill.substr(std::min(prefill.find(kReasoningEnd), prefill.size()));
    const size_t at = closing.empty() ? kNotFound : answer.find(closing);
    if (at == kNotFound) return 0;
    if (run.first_kind == Passage::Kind::kReasoning) {
      notes_.insert(
          "did not learn reasoning, which the chat template turns off unless enable_thinking is set, in");
    }
    return at + closing.size();
  }

  // Returns the offset just past the end token of the answer in runs_[index].
  size_t end_of(size_t index) {
    const PassageRun& run = runs_[index];
    const PassageRun* next = index + 1 < runs_.size() ? &runs_[index + 1] : nullptr;
    const std::string_view gap = between(run.span.end, next != nullptr ? next->span.begin : text_.size());
    const bool is_last = next == nullptr && run.message + 1 == chat_.conversation.messages.size();
    if (is_last) {
      if (!delimiters_.ends_last_answer) note_missing_end(run);
      std::string_view ending = without_trailing_space(gap);
      if (ending.ends_with(delimiters_.unconditional_prompt))
        ending.remove_suffix(delimiters_.unconditional_prompt.size());
      ending = without_trailing_space(ending);
      return run.span.end +
             (ending.empty() && delimiters_.unconditional_prompt.empty() ? gap : ending).size();
    }
    // If the next message has no passage, the gap contains that whole message, including its end token.
    const bool is_own_gap = next != nullptr && next->message <= run.message + 1;
    size_t end = offset_after(gap, delimiters_.end);
    for (const std::string& call_end : delimiters_.call_ends) {
      if (run.has_call && (end == kNotFound || !is_own_gap)) end = std::min(end, offset_after(gap, call_end));
    }
    if (end != kNotFound) return run.span.end + end;
    if (next != nullptr && next->is_answer) return run.span.end;  // the same turn continues
    const std::string_view tag = leading_tag(without_leading_space(gap));
    if (!tag.empty()) return run.span.end + offset_after(gap, tag);
    note_missing_end(run);
    return run.span.end + (gap.find('\n') == kNotFound ? 0 : offset_after(gap, "\n"));
  }

  static size_t offset_after(std::string_view gap, std::string_view ending) {
    const size_t at = ending.empty() ? kNotFound : gap.find(ending);
    return at == kNotFound ? at : at + ending.size();
  }

  void note_missing_end(const PassageRun& run) {
    if (is_learned(run))
      notes_.insert("found no end token after an answer, so the model cannot learn to stop there, in");
  }

  const RenderedChat& chat_;
  std::string_view text_;
  const TurnDelimiters& delimiters_;
  std::set<std::string>& notes_;
  std::vector<PassageRun> runs_;
};

}  // namespace

std::vector<Span> inferred_answers(const RenderedChat& chat, const TurnDelimiters& delimiters,
                                   std::set<std::string>& notes) {
  return without_excluded_parts(AnswerFinder(chat, delimiters, notes).find(), chat);
}

}  // namespace strain::chat
