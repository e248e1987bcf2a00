// Jinja's filters that measure, sort or pick from a list or a dict.
#include <algorithm>
#include <numeric>

#include "runtime/error.h"
#include "trainer/chat/jinja/access.h"
#include "trainer/chat/jinja/arithmetic.h"
#include "trainer/chat/jinja/builtins.h"
#include "trainer/chat/jinja/compare.h"
#include "trainer/chat/jinja/iteration.h"
#include "trainer/chat/jinja/python_text.h"

namespace strain::jinja {
namespace {

Value default_filter(const Value& subject, Arguments& arguments) {
  const auto [fallback, replaces_false] = arguments.bind({{"default_value", ""}, {"boolean", false}});
  return subject.is(Type::kUndefined) || (replaces_false.is_true() && !subject.is_true()) ? fallback
                                                                                          : subject;
}

Value attr_filter(const Value& subject, Arguments& arguments) {
  const auto [name] = arguments.bind({{"name"}});
  return find_python_attribute(subject, Value::copy(name.text())).value_or(Value::missing(name));
}

Value length_filter(const Value& subject, Arguments& arguments) {
  arguments.expect_none();
  return length_of(subject);
}

Value list_filter(const Value& subject, Arguments& arguments) {
  arguments.expect_none();
  return subject.is(Type::kList) ? subject : items_of(subject);
}

Value first_filter(const Value& subject, Arguments& arguments) {
  arguments.expect_none();
  return Cursor(subject).next().value_or(Value());
}

Value last_filter(const Value& subject, Arguments& arguments) {
  arguments.expect_none();
  if (length_of(subject) == 0) return {};
  return subject.is(Type::kText) || subject.is_indexed() ? get_item(subject, -1) : items_of(subject).back();
}

template <class Key>
Items sorted_by(const Items& items, const Value& is_reversed, Key key_of) {
  const bool descends = is_reversed.integer() != 0;
  Items keys;
  for (const Value& item : items) keys.push_back(key_of(item));
  CountedVector<size_t> indexes(items.size());
  std::iota(indexes.begin(), indexes.end(), 0);
  std::ranges::stable_sort(indexes, [&](size_t a, size_t b) {
    const auto relation = order(keys[a], keys[b]);
    if (relation == std::partial_ordering::unordered) refuse_unsupported("sorting NaN");
    return descends ? std::is_gt(relation) : std::is_lt(relation);
  });
  Items sorted;
  for (const size_t index : indexes) sorted.push_back(items[index]);
  return sorted;
}

Value sort_filter(const Value& subject, Arguments& arguments) {
  const auto [is_reversed, is_case_sensitive, attribute] =
      arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", nullptr}});
  const Items attributes = attribute.is(Type::kText) ? split(attribute, ",") : Items{attribute};
  return sorted_by(items_of(subject), is_reversed, [&](const Value& item) {
    Items key;
    for (const Value& each : attributes) key.push_back(comparison_key(item, each, is_case_sensitive));
    return key;
  });
}

Value dictsort_filter(const Value& subject, Arguments& arguments) {
  const auto [is_case_sensitive, by, is_reversed] =
      arguments.bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
  if (by.text() != "key" && by.text() != "value")
    throw Error(R"(the filter "dictsort" sorts by "key" or by "value")");
  return sorted_by(pairs_of(subject), is_reversed, [&](const Value& pair) {
    return comparison_key(pair, by.text() == "key" ? 0 : 1, is_case_sensitive);
  });
}

template <bool is_maximum>
Value extreme_filter(const Value& subject, Arguments& arguments) {
  const auto [is_case_sensitive, attribute] =
      arguments.bind({{"case_sensitive", false}, {"attribute", nullptr}});
  Value best;
  std::optional<Value> best_key;
  for (const Value& item : items_of(subject)) {
    Value key = comparison_key(item, attribute, is_case_sensitive);
    if (best_key && !std::is_lt(is_maximum ? order(*best_key, key) : order(key, *best_key))) continue;
    best = item;
    best_key = std::move(key);
  }
  return best;
}

Value sum_filter(const Value& subject, Arguments& arguments) {
  auto [attribute, sum] = arguments.bind({{"attribute", nullptr}, {"start", 0}});
  if (sum.is(Type::kText)) sum.refuse("a number or a list to start a sum");
  for (const Value& item : items_of(subject)) sum = add(sum, select_attribute(item, attribute));
  return sum;
}

constexpr Builtin kSequenceFilters[]{{"default", default_filter},
                                     {"d", default_filter},
                                     {"attr", attr_filter},
                                     {"length", length_filter},
                                     {"count", length_filter},
                                     {"list", list_filter},
                                     {"first", first_filter},
                                     {"last", last_filter},
                                     {"sort", sort_filter},
                                     {"dictsort", dictsort_filter},
                                     {"min", extreme_filter<false>},
                                     {"max", extreme_filter<true>},
                                     {"sum", sum_filter}};

}  // namespace

std::span<const Builtin> sequence_filters() { return kSequenceFilters; }

}  // namespace strain::jinja
