// Finds where a template writes given texts, by rendering them again between numbered markers.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/chat/passages.h"

namespace strain::chat {

// The markers of the texts whose numbers are from `first` to before `last`. They consist of digits, which
// stay as they are when a template escapes a text or changes its case.
struct Markers {
  std::string_view prefix;
  size_t first = 0;
  size_t last = 0;

  // `text` between its two markers, or alone if its number is out of the range.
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

  // `text` is the rendering without markers. Both arguments must outlive this.
  Locator(const ChatTemplate& chat_template, std::string_view text);

  // The first place of each of `count` texts. One rendering finds all, unless markers change what the
  // template writes. Then the texts that cause it are tried alone, and it is an Error if that takes too much
  // work.
  std::vector<Location> find(size_t count, const Marking& marking);

 private:
  void search(const Markers& markers, const Marking& marking, std::vector<Location>& found);

  const ChatTemplate& template_;
  std::string_view text_;
  std::string prefix_;
  int64_t renderings_left_;
};

}  // namespace strain::chat
