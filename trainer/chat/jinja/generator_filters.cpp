// Jinja's filters that return a generator. They do no work, and raise no error, until the generator is read.
#include <algorithm>
#include <utility>

#include "runtime/error.h"
#include "trainer/chat/jinja/access.h"
#include "trainer/chat/jinja/builtins.h"
#include "trainer/chat/jinja/compare.h"
#include "trainer/chat/jinja/iteration.h"

namespace strain::jinja {
namespace {

using Next = std::optional<Value>;

// Returns a generator that produces each item by calling next(cursor), where the cursor iterates over
// `source`.
template <class Step>
Value generate_from(const Value& source, const Arguments& arguments, Step next) {
  return make_generator(
      [source, next = std::move(next), cursor = std::optional<Cursor>()]() mutable -> Next {
        if (!cursor) cursor.emplace(source);
        return next(*cursor);
      },
      std::max(source.depth(), arguments.depth()));
}

// "map" and "select" treat any false value, such as none, as an empty list.
Value empty_if_false(const Value& subject) { return subject.is_true() ? subject : Value(); }

Value mapped(const Value& item, Arguments arguments) {
  if (arguments.by_position.empty()) {
    const auto [attribute, fallback] = arguments.bind({{"attribute"}, {"default", nullptr}});
    return select_attribute(item, attribute, fallback);
  }
  return filter_named(arguments.take_first("filter").text()).apply(item, arguments);
}

Value map_filter(const Value& subject, Arguments& arguments) {
  return generate_from(empty_if_false(subject), arguments, [arguments](Cursor& cursor) -> Next {
    const Next item = cursor.next();
    return item ? Next(mapped(*item, arguments)) : std::nullopt;
  });
}

bool passes(const Value& item, bool tests_attribute, Arguments arguments) {
  const Value tested = tests_attribute ? select_attribute(item, arguments.take_first("attribute")) : item;
  if (arguments.by_position.empty()) return tested.is_true();
  return test_named(arguments.take_first("test").text()).apply(tested, arguments).is_true();
}

template <bool keeps_passing, bool tests_attribute>
Value select_filter(const Value& subject, Arguments& arguments) {
  return generate_from(empty_if_false(subject), arguments, [arguments](Cursor& cursor) {
    Next item = cursor.next();
    while (item && passes(*item, tests_attribute, arguments) != keeps_passing) item = cursor.next();
    return item;
  });
}

Value unique_filter(const Value& subject, Arguments& arguments) {
  const auto options = arguments.bind({{"case_sensitive", false}, {"attribute", nullptr}});
  return generate_from(subject, arguments, [options, seen = Items()](Cursor& cursor) mutable -> Next {
    while (Next item = cursor.next()) {
      const size_t before = seen.size();
      const Value key = comparison_key(*item, options[1], options[0]);
      require_hashable(key);
      // Such a key could refer to this generator through a namespace, which would create a reference cycle.
      if (key.has_object() || key.depth() > 1)
        refuse_unsupported("the filter \"unique\" on objects or nested tuples");
      set_entry(seen, key, nullptr);
      if (seen.size() > before) return item;
    }
    return std::nullopt;
  });
}

Value batch_filter(const Value& subject, Arguments& arguments) {
  const auto [count, fill] = arguments.bind({{"linecount"}, {"fill_with", nullptr}});
  if (!count.is_integral() || count.integer() < 1)
    refuse_unsupported("a batch whose size is not a positive integer");
  return generate_from(subject, arguments, [size = count.integer(), filler = fill](Cursor& cursor) -> Next {
    Items batch;
    for (Next item; std::ssize(batch) < size && (item = cursor.next());) batch.push_back(*item);
    if (batch.empty()) return std::nullopt;
    while (!filler.is(Type::kNone) && std::ssize(batch) < size) batch.push_back(filler);
    return Value(std::move(batch));
  });
}

Value items_filter(const Value& subject, Arguments& arguments) {
  arguments.expect_none();
  return generate_from(subject, arguments, [subject, index = size_t{0}](Cursor& /*keys*/) mutable -> Next {
    if (subject.is(Type::kUndefined)) return std::nullopt;
    if (!subject.is(Type::kDict)) subject.refuse("a dict for the filter \"items\"");
    if (index == subject.items().size()) return std::nullopt;
    const auto entry = subject.items().subspan(std::exchange(index, index + 2), 2);
    return Value(Items(entry.begin(), entry.end()), Type::kTuple);
  });
}

Value reverse_filter(const Value& subject, Arguments& arguments) {
  arguments.expect_none();
  if (subject.is(Type::kText)) return get_slice(subject, nullptr, nullptr, -1);
  Items items = items_of(subject);
  std::ranges::reverse(items);
  if (subject.is(Type::kGenerator)) return items;
  return generate_from(std::move(items), arguments, [](Cursor& cursor) { return cursor.next(); });
}

constexpr Builtin kGeneratorFilters[]{{"map", map_filter},
                                      {"select", select_filter<true, false>},
                                      {"reject", select_filter<false, false>},
                                      {"selectattr", select_filter<true, true>},
                                      {"rejectattr", select_filter<false, true>},
                                      {"unique", unique_filter},
                                      {"batch", batch_filter},
                                      {"items", items_filter},
                                      {"reverse", reverse_filter}};

}  // namespace

std::span<const Builtin> generator_filters() { return kGeneratorFilters; }

}  // namespace strain::jinja
