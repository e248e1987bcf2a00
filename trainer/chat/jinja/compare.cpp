#include "trainer/chat/jinja/compare.h"

#include <algorithm>
#include <cmath>

#include "runtime/error.h"
#include "trainer/chat/jinja/iteration.h"
#include "trainer/chat/jinja/python_text.h"

namespace strain::jinja {
namespace {

// A long double holds every 64-bit integer exactly. A longer integer maps to a number outside their range.
long double comparable(const Value& number) {
  if (number.is(Type::kLongInteger)) return number.digits().starts_with('-') ? -1e19L : 1e19L;
  return number.is_integral() ? static_cast<long double>(number.integer()) : number.real();
}

std::partial_ordering order_numbers(const Value& left, const Value& right) {
  if (left.is_integral() && right.is_integral()) return left.integer() <=> right.integer();
  const long double first = comparable(left), second = comparable(right);
  const bool has_long = left.is(Type::kLongInteger) || right.is(Type::kLongInteger);
  if (has_long && std::min(std::abs(first), std::abs(second)) >= 0x1p63L) {
    refuse_unsupported("comparing two numbers beyond 64 bits");
  }
  return first <=> second;
}

bool same_bytes(std::string_view left, std::string_view right) {
  if (left.size() != right.size()) return false;
  Budget::charge_copy(left.size());
  return left == right;
}

bool equal_dicts(std::span<const Value> left, std::span<const Value> right) {
  if (left.size() != right.size()) return false;
  for (size_t i = 0; i < left.size(); i += 2) {
    const Value* other = find_entry(right, left[i]);
    if (other == nullptr || !equals(left[i + 1], *other)) return false;
  }
  return true;
}

}  // namespace

bool equals(const Value& left, const Value& right) {
  if (left.is(Type::kText)) return right.is(Type::kText) && same_bytes(left.text(), right.text());
  if (left.is(Type::kLongInteger) && right.is(Type::kLongInteger))
    return same_bytes(left.digits(), right.digits());
  if (left.is_number() && right.is_number()) return std::is_eq(order_numbers(left, right));
  if (left.is_dict_view() && right.is_dict_view()) refuse_unsupported("comparing views of dicts");
  if (left.type() != right.type()) return false;
  if (left.is(Type::kFunction)) refuse_unsupported("comparing functions");
  if (left.has_object()) return &left.object() == &right.object();
  if (!left.has_items()) return true;
  const Budget::RecursionGuard guard;
  Budget::charge_steps(std::min(left.items().size(), right.items().size()));
  if (left.is(Type::kDict)) return equal_dicts(left.items(), right.items());
  return std::ranges::equal(left.items(), right.items(), equals);
}

std::partial_ordering order(const Value& left, const Value& right) {
  const Budget::RecursionGuard guard;
  if (left.is_number() && right.is_number()) return order_numbers(left, right);
  if (left.is(Type::kText) && right.is(Type::kText)) {
    Budget::charge_copy(std::min(left.text().size(), right.text().size()));
    return left.text() <=> right.text();
  }
  if (left.type() == right.type() && (left.is(Type::kList) || left.is(Type::kTuple))) {
    const auto first = left.items(), second = right.items();
    Budget::charge_steps(std::min(first.size(), second.size()));
    const auto [one, other] = std::ranges::mismatch(first, second, equals);
    if (one == first.end() || other == second.end()) return first.size() <=> second.size();
    return order(*one, *other);
  }
  if (left.is_dict_view() && right.is_dict_view()) refuse_unsupported("comparing views of dicts");
  throw Error("cannot compare {} with {}", left.kind(), right.kind());
}

bool contains(const Value& container, const Value& part) {
  if (container.is(Type::kText)) return find_text(container.text(), part.text()) != std::string_view::npos;
  if (container.is(Type::kDict) || container.is(Type::kDictKeys)) require_hashable(part);
  if (container.is(Type::kDict)) return find_entry(container.items(), part) != nullptr;
  Cursor cursor(container);
  while (const auto item = cursor.next()) {
    if (equals(*item, part)) return true;
  }
  return false;
}

void require_hashable(const Value& key) {
  if (key.is(Type::kTuple)) {
    Budget::charge_steps(key.items().size());
    for (const Value& item : key.items()) require_hashable(item);
  } else if (key.has_items() && !key.is(Type::kRange) && !key.is(Type::kDictValues)) {
    key.refuse("a value that can be a dict's key");
  }
}

const Value* find_entry(std::span<const Value> entries, const Value& key) {
  Budget::charge_characters(entries.size() / 2);
  for (size_t i = 0; i < entries.size(); i += 2) {
    if (equals(key, entries[i])) return &entries[i + 1];
  }
  return nullptr;
}

void set_entry(Items& entries, const Value& key, Value value) {
  require_hashable(key);
  if (const Value* found = find_entry(entries, key)) {
    entries[found - entries.data()] = std::move(value);
  } else {
    entries.push_back(key);
    entries.push_back(std::move(value));
  }
}

}  // namespace strain::jinja
