#include "trainer/chat/passages.h"

#include <algorithm>
#include <functional>

#include "trainer/chat/locator.h"
#include "trainer/chat/tags.h"
#include "trainer/io/unicode.h"

namespace strain::chat {
namespace {

using PassageKind = Passage::Kind;

// A visitor receives each text of a conversation, which it may modify, and its passage, not yet located.
using TextVisitor = std::function<void(std::string& text, const Passage& passage)>;

void visit_strings(ExactJson& value, const Passage& passage, const TextVisitor& visit) {
  if (value.is_string()) visit(value.get_ref<std::string&>(), passage);
  if (!value.is_structured()) return;
  for (ExactJson& item : value) visit_strings(item, passage, visit);
}

// Templates may remove the reasoning at the start of an answer's content, so that part is a separate passage.
void visit_answer(std::string& text, const Passage& passage, const TextVisitor& visit) {
  const size_t end = text.rfind(kReasoningEnd);
  if (end == std::string::npos) return visit(text, passage);
  std::string rest = text.substr(end + kReasoningEnd.size());
  text.resize(end + kReasoningEnd.size());
  visit(text, {passage.message, PassageKind::kReasoning, passage.is_learned});
  visit(rest, passage);
  text += rest;
}

void visit_message(Message& message, size_t index, const TextVisitor& visit) {
  const TextVisitor visit_content = [&](std::string& text, const Passage& passage) {
    message.is_answer() ? visit_answer(text, passage, visit) : visit(text, passage);
  };
  visit_strings(message.content, {index}, visit_content);
  for (ContentPart& part : message.parts)
    visit_content(part.text, {index, PassageKind::kContent, part.is_learned});
  for (const auto& [key, value] : message.keys.items()) {
    if (std::ranges::count(kReasoningKeys, key) > 0)
      visit_strings(value, {index, PassageKind::kReasoning}, visit);
    if (key == "tool_responses") visit_strings(value, {index, PassageKind::kResult}, visit);
    if (key != "tool_calls") continue;
    for (ExactJson& call : value) {
      for (const char* field : {"name", "arguments"})
        visit_strings(call["function"][field], {index, PassageKind::kCall}, visit);
    }
  }
}

// Templates trim a text and inspect the tags at its ends. Markers therefore go inside both, around `core`.
struct TrimmedText {
  std::string_view bare;  // the text without surrounding white space
  std::string_view core;  // `bare` without the tags at its ends; empty if there is nothing to mark

  TrimmedText(std::string_view text, PassageKind kind) : bare(trimmed(text)), core(bare) {
    while (!leading_tag(core).empty()) core = trimmed(core.substr(leading_tag(core).size()));
    while (!trailing_tag(core).empty())
      core = trimmed(core.substr(0, core.size() - trailing_tag(core).size()));
    if (core.empty() && kind != PassageKind::kReasoning) core = bare;
  }
};

// `span` is the position of `inner` in `text`, and `inner` is a substring of `outer`. This extends the span
// on each side where `text` also has the rest of `outer`.
Span widened(Span span, std::string_view text, std::string_view inner, std::string_view outer) {
  const std::string_view before(outer.begin(), inner.begin()), after(inner.end(), outer.end());
  if (text.substr(0, span.begin).ends_with(before)) span.begin -= before.size();
  if (text.substr(span.end).starts_with(after)) span.end += after.size();
  return span;
}

// Calls use(text, pieces, passage, number) for each text that has something to mark.
template <class Use>
void for_each_passage(Conversation& conversation, const Use& use) {
  size_t number = 0;
  for (size_t i = 0; i < conversation.messages.size(); ++i) {
    visit_message(conversation.messages[i], i, [&](std::string& text, const Passage& passage) {
      if (const TrimmedText pieces(text, passage.kind); !pieces.core.empty())
        use(text, pieces, passage, number++);
    });
  }
}

std::vector<Passage> find_texts(Locator& locator, Conversation conversation, std::string_view rendered) {
  size_t count = 0;
  for_each_passage(conversation, [&](auto&&...) { ++count; });
  const std::vector<Location> found = locator.find(count, [&](const Markers& markers) {
    Conversation marked = conversation;
    for_each_passage(marked, [&](std::string& text, const TrimmedText& pieces, const Passage&,
                                 size_t number) {
      text.replace(pieces.core.data() - text.data(), pieces.core.size(), markers.around(number, pieces.core));
    });
    return marked;
  });
  std::vector<Passage> passages;
  for_each_passage(conversation,
                   [&](const std::string& text, const TrimmedText& pieces, Passage passage, size_t number) {
                     passage.status = found[number].status;
                     if (passage.status == Passage::Status::kWritten) {
                       passage.span = widened(found[number].span, rendered, pieces.core, pieces.bare);
                       passage.with_spaces = widened(passage.span, rendered, pieces.bare, text);
                     }
                     passages.push_back(passage);
                   });
  return passages;
}

// Adds a passage for each answer that is empty or whose texts were all dropped, since the template may still
// write a turn for it.
void add_empty_answers(Locator& locator, const Conversation& conversation, std::vector<Passage>& passages) {
  std::vector<bool> is_seen(conversation.messages.size());
  for (const Passage& passage : passages) {
    if (passage.status == Passage::Status::kWritten) is_seen[passage.message] = true;
  }
  std::vector<size_t> unseen;
  for (size_t i = 0; i < is_seen.size(); ++i) {
    if (!is_seen[i] && conversation.messages[i].is_answer()) unseen.push_back(i);
  }
  const std::vector<Location> found = locator.find(unseen.size(), [&](const Markers& markers) {
    Conversation marked = conversation;
    for (size_t i = 0; i < unseen.size(); ++i) {
      Message& message = marked.messages[unseen[i]];
      const std::string marker = markers.around(i, "");
      if (!message.parts.empty()) message.parts.back().text += marker;
      if (message.parts.empty() && !marker.empty()) message.content = message.text() + marker;
    }
    return marked;
  });
  for (size_t i = 0; i < unseen.size(); ++i) {
    passages.push_back(
        {unseen[i], PassageKind::kEmptyAnswer, true, found[i].status, found[i].span, found[i].span});
  }
}

}  // namespace

std::vector<Passage> find_passages(const ChatTemplate& chat_template, const Conversation& conversation,
                                   std::string_view text) {
  Locator locator(chat_template, text);
  std::vector<Passage> passages = find_texts(locator, conversation, text);
  add_empty_answers(locator, conversation, passages);
  return passages;
}

}  // namespace strain::chat
