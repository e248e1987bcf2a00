#include "trainer/chat/jinja/iteration.h"

#include <utility>

#include "runtime/error.h"
#include "trainer/chat/jinja/python_text.h"
#include "trainer/io/unicode.h"

namespace strain::jinja {
namespace {

struct Generator : Object {
  std::optional<Value> advance() {
    const Budget::RecursionGuard guard;
    if (is_finished) return std::nullopt;
    if (std::exchange(is_running, true)) throw Error("a generator reads from itself");
    std::optional<Value> item = next();
    is_running = false;
    is_finished = !item;
    return item;
  }

  std::function<std::optional<Value>()> next;
  bool is_running = false;
  bool is_finished = false;
};

}  // namespace

bool is_iterable(const Value& value) {
  return value.has_items() || value.is(Type::kText) || value.is(Type::kUndefined) ||
         value.is(Type::kGenerator) || value.is(Type::kLoop);
}

Cursor::Cursor(Value source) : source_(std::move(source)) {
  if (source_.is(Type::kLoop)) refuse_unsupported("iterating over the loop variable");
  if (!is_iterable(source_)) source_.refuse("a list or another iterable value");
}

std::optional<Value> Cursor::next() {
  Budget::charge_steps(1);
  if (source_.has_items()) {
    if (position_ == source_.items().size()) return std::nullopt;
    return source_.items()[std::exchange(position_, position_ + (source_.is(Type::kDict) ? 2 : 1))];
  }
  if (source_.is(Type::kGenerator)) return static_cast<Generator&>(source_.object()).advance();
  if (source_.is(Type::kUndefined) || position_ == source_.text().size()) return std::nullopt;
  const size_t bytes = first_character(source_.text().substr(position_)).bytes;
  return source_.part(std::exchange(position_, position_ + bytes), bytes).as_markup(false);
}

Items items_of(const Value& value) {
  if (value.is_indexed()) return {value.items().begin(), value.items().end()};
  Items items;
  Cursor cursor(value);
  while (auto item = cursor.next()) items.push_back(std::move(*item));
  return items;
}

Items unpack(const Value& value, size_t count) {
  Items items = items_of(value);
  if (items.size() != count) throw Error("expected {} values to unpack, found {}", count, items.size());
  return items;
}

int64_t length_of(const Value& value) {
  if (value.has_items()) return std::ssize(value.items()) / (value.is(Type::kDict) ? 2 : 1);
  if (value.is(Type::kText)) return count_characters(value.text());
  if (value.is(Type::kLoop)) refuse_unsupported("taking the length of the loop variable");
  if (!value.is(Type::kUndefined)) value.refuse("a value with a length");
  return 0;
}

Items pairs_of(const Value& dict) {
  if (!dict.is(Type::kDict)) dict.refuse("a dict");
  Items pairs;
  const auto entries = dict.items();
  pairs.reserve(entries.size() / 2);
  for (size_t i = 0; i < entries.size(); i += 2)
    pairs.emplace_back(Items{entries[i], entries[i + 1]}, Type::kTuple);
  return pairs;
}

Value make_generator(std::function<std::optional<Value>()> next, int held_depth) {
  auto generator = make_counted<Generator>();
  generator->next = std::move(next);
  return {std::move(generator), Type::kGenerator, held_depth};
}

}  // namespace strain::jinja
