// Attribute, item and slice access, with the rules of Jinja's sandbox. A missing attribute or item gives an
// undefined value, and any access to an undefined value throws.
#pragma once

#include <optional>

#include "trainer/chat/jinja/value.h"

namespace strain::jinja {

// Evaluates subject.name, which prefers a Python attribute to an item. So `schema.items` is the dict's
// method, even if the dict has a key "items".
Value get_attribute(const Value& subject, const Value& name);

// Evaluates subject[key], which prefers an item to a Python attribute.
Value get_item(const Value& subject, const Value& key);

std::optional<Value> find_python_attribute(const Value& subject, const Value& name);

// Evaluates subject[start:stop:step], where each bound is an integer or none.
Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step = nullptr);

// The object that namespace() returns. It is the only value that a template can modify.
struct Namespace : Object {
  void set(const Value& name, Value value);

  Items entries;
};

}  // namespace strain::jinja
