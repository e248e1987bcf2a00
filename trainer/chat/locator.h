// Finds where a template writes a conversation's texts, by rendering it again with numbered markers around
// them.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/chat/passages.h"

namespace strain::chat {

// Makes the markers for the texts numbered [first, last). Markers consist of digits, so they survive when a
// template escapes a text or changes its case.
struct Markers {
  std::string_view prefix;
  size_t first = 0;
  size_t last = 0;

  // Returns `text` between its two markers, or unchanged if `number` is outside the range.
  std::string around(size_t number, std::string_view text) const;
};

struct Location {
  Passage::Status status = Passage::Status::kUnknown;
  Span span;
};

class Locator {
 public:
  // Makes a copy of the conversation in which each text has gone through Markers::around().
  using Marking = std::function<Conversation(const Markers&)>;

  // `text` is the rendering without markers. Both arguments must outlive the locator.
  Locator(const ChatTemplate& chat_template, std::string_view text);

  // Returns the first location of each of `count` texts. One rendering finds them all, unless the markers
  // change what the template writes. In that case it bisects to isolate the texts responsible, and throws if
  // that takes too many renderings.
  std::vector<Location> find(size_t count, const Marking& marking);

 private:
  void search(const Markers& markers, const Marking& marking, std::vector<Location>& found);

  const ChatTemplate& template_;
  std::string_view text_;
  std::string prefix_;
  int64_t renderings_left_;
};

}  // namespace strain::chat
