#include "trainer/chat/jinja/value.h"

#include <algorithm>
#include <array>

#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain::jinja {
namespace {

struct TextStorage {
  CountedString bytes;
  Marks marks;
};

}  // namespace

Value::Value(CountedString text, Marks marks) : type_(Type::kText), has_marks_(!marks.empty()) {
  auto storage = make_counted<TextStorage>(TextStorage{std::move(text), std::move(marks)});
  bytes_ = storage->bytes.data();
  size_ = storage->bytes.size();
  owner_ = std::move(storage);
}

Value::Value(Items items, Type type) : type_(type), size_(items.size()) {
  int held_depth = 0;
  for (const Value& item : items) held_depth = std::max(held_depth, item.depth_);
  set_depth(held_depth);
  auto storage = make_counted<Items>(std::move(items));
  items_ = storage->data();
  owner_ = std::move(storage);
}

Value::Value(std::shared_ptr<Object> object, Type type, int held_depth)
    : type_(type), object_(object.get()), owner_(std::move(object)) {
  set_depth(held_depth);
}

// Limits the nesting depth, because destructors recurse through nested values and the budget cannot stop
// them.
void Value::set_depth(int held_depth) {
  if (held_depth >= kMaxValueDepth) throw Error("a value is nested more than {} deep", kMaxValueDepth);
  depth_ = held_depth + 1;
}

Value Value::borrow(std::string_view text) {
  Value value;
  value.type_ = Type::kText;
  value.bytes_ = text.data();
  value.size_ = text.size();
  return value;
}

Value Value::long_integer(std::string_view digits) {
  Value value = copy(digits);
  value.type_ = Type::kLongInteger;
  return value;
}

Value Value::missing(Value name) {
  if (!name.is(Type::kText)) return {};
  name.type_ = Type::kUndefined;
  name.is_markup_ = name.has_marks_ = false;
  return name;
}

bool Value::is_true() const {
  if (is_integral()) return integer_ != 0;
  if (is(Type::kFloat)) return real_ != 0;
  return has_object() || (size_ > 0 && !is(Type::kUndefined));
}

int64_t Value::integer() const {
  if (is(Type::kLongInteger)) refuse_unsupported("computing with an integer beyond 64 bits");
  if (!is_integral()) refuse("an integer");
  return integer_;
}

double Value::real() const {
  if (!is_number()) refuse("a number");
  return is(Type::kFloat) ? real_ : static_cast<double>(integer());
}

Value Value::part(size_t start, size_t count) const {
  Value result = *this;
  if (is(Type::kText)) {
    result.bytes_ += start;
  } else {
    result.items_ += start;
  }
  result.size_ = std::min(count, size_ - start);
  return result;
}

Value Value::as_markup(bool is_markup) const {
  Value result = *this;
  result.is_markup_ = is_markup;
  return result;
}

Marks Value::marks() const {
  Marks inside;
  if (!has_marks_) return inside;
  const auto& whole = *static_cast<const TextStorage*>(owner_.get());
  Budget::charge_steps(whole.marks.size());
  const size_t first = bytes_ - whole.bytes.data(), last = first + size_;
  for (size_t i = 0; i < whole.marks.size(); i += 2) {
    const size_t start = std::max(whole.marks[i], first), end = std::min(whole.marks[i + 1], last);
    const bool was_empty = whole.marks[i] == whole.marks[i + 1];
    if (start < end || (start == end && was_empty)) inside.insert(inside.end(), {start - first, end - first});
  }
  return inside;
}

std::string_view Value::kind() const {
  constexpr std::array kKinds{
      "an undefined value", "none",   "a boolean",   "an integer", "an integer",    "a float",
      "a string",           "a list", "a tuple",     "a range",    "a dict's keys", "a dict's values",
      "a dict's items",     "a dict", "a namespace", "a function", "a generator",   "the loop variable"};
  return kKinds.at(static_cast<size_t>(type_));
}

void Value::refuse(std::string_view wanted) const {
  if (is(Type::kUndefined) && size_ > 0) {
    throw Error("expected {}, but {} is undefined", wanted, in_quotes({bytes_, size_}));
  }
  throw Error("expected {}, found {}", wanted, kind());
}

void refuse_unsupported(std::string_view what) { throw Error("{} is not supported", what); }

}  // namespace strain::jinja
