#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "trainer/chat/jinja/value.h"

namespace strain::jinja {

// Iterates as Python's "for" does, over a list's items, a dict's keys or a string's characters.
class Cursor {
 public:
  explicit Cursor(Value source);

  std::optional<Value> next();

 private:
  Value source_;
  size_t position_ = 0;
};

bool is_iterable(const Value& value);
Items items_of(const Value& value);

// Returns the value's items. Throws unless there are exactly `count`.
Items unpack(const Value& value, size_t count);

int64_t length_of(const Value& value);

// Returns a dict's entries as (key, value) tuples.
Items pairs_of(const Value& dict);

// Filters such as "map" and "select" return generators. As in Python, a generator does its work when it is
// read, can be read only once, has no length, and is true even if it is empty.
// `held_depth` is the greatest depth of the values that `next` captures.
Value make_generator(std::function<std::optional<Value>()> next, int held_depth);

}  // namespace strain::jinja
