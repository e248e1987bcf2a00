// Python's ==, < and "in", and the lookups in a dict that rest on them.
#pragma once

#include <compare>
#include <span>

#include "trainer/chat/jinja/value.h"

namespace strain::jinja {

bool equals(const Value& left, const Value& right);

// An Error for values that Python cannot order.
std::partial_ordering order(const Value& left, const Value& right);

bool contains(const Value& container, const Value& part);

// An Error for a value that cannot be a dict's key.
void require_hashable(const Value& key);

// `entries` holds keys and values in turn. Returns the key's value, or null.
const Value* find_entry(std::span<const Value> entries, const Value& key);
void set_entry(Items& entries, const Value& key, Value value);

}  // namespace strain::jinja
