// Reading a part of a value, as Jinja's sandbox does. A part that does not exist is undefined, but any part
// of an undefined value is an Error.
#pragma once

#include <optional>

#include "trainer/chat/jinja/value.h"

namespace strain::jinja {

// whole.name: a Python attribute if there is one, or else an item. So `schema.items` is a dict's method.
Value get_attribute(const Value& subject, const Value& name);

// whole[key]: an item if there is one, or else a Python attribute.
Value get_item(const Value& subject, const Value& key);

std::optional<Value> find_python_attribute(const Value& subject, const Value& name);

// whole[start:stop:step], where each bound is an integer or none.
Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step = nullptr);

// The value that namespace() makes, and the only one that a template can change.
struct Namespace : Object {
  void set(const Value& name, Value value);

  Items entries;
};

}  // namespace strain::jinja
