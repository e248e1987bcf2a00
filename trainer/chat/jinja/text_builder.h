#pragma once

#include <utility>

#include "trainer/chat/jinja/value.h"

namespace strain::jinja {

// Concatenates strings, keeping track of the positions of the generation blocks in them.
class TextBuilder {
 public:
  void append_string(const Value& string) {
    if (string.has_marks()) {
      for (const size_t mark : string.marks()) marks_.push_back(bytes_.size() + mark);
    }
    bytes_ += string.text();
  }

  // Appends a string as one generation block, which replaces any blocks inside it.
  void append_generated(const Value& string) {
    marks_.push_back(bytes_.size());
    bytes_ += string.text();
    marks_.push_back(bytes_.size());
  }

  Value take() { return {std::move(bytes_), std::move(marks_)}; }

 private:
  CountedString bytes_;
  Marks marks_;
};

}  // namespace strain::jinja
