// Python's ==, < and "in" operators, and the dict lookups that are built on them.
#pragma once

#include <compare>
#include <span>

#include "trainer/chat/jinja/value.h"

namespace strain::jinja {

bool equals(const Value& left, const Value& right);

// Throws for values that Python cannot order.
std::partial_ordering order(const Value& left, const Value& right);

bool contains(const Value& container, const Value& part);

// Throws if the value cannot be a dict's key.
void require_hashable(const Value& key);

// `entries` holds alternating keys and values. find_entry() returns the key's value, or null.
const Value* find_entry(std::span<const Value> entries, const Value& key);
void set_entry(Items& entries, const Value& key, Value value);

}  // namespace strain::jinja
