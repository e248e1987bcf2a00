// The methods of Python's list and dict. The sandbox hides those that would change a container.
#include <algorithm>

#include "runtime/error.h"
#include "trainer/chat/jinja/builtins.h"
#include "trainer/chat/jinja/compare.h"
#include "trainer/chat/jinja/iteration.h"

namespace strain::jinja {
namespace {

Value copy_container(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return self;
}

Value count_in_list(const Value& self, Arguments& arguments) {
  const Value wanted = arguments.bind_by_position({{"value"}})[0];
  Budget::charge_steps(self.items().size());
  return std::ranges::count_if(self.items(), [&](const Value& item) { return equals(item, wanted); });
}

Value index_in_list(const Value& self, Arguments& arguments) {
  if (arguments.by_position.size() > 1) refuse_unsupported("a list's \"index\" with a start or an end");
  const Value wanted = arguments.bind_by_position({{"value"}})[0];
  const auto items = self.items();
  Budget::charge_steps(items.size());
  const auto found = std::ranges::find_if(items, [&](const Value& item) { return equals(item, wanted); });
  if (found == items.end()) throw Error("the list does not contain the value that \"index\" looks for");
  return found - items.begin();
}

Value get_from_dict(const Value& self, Arguments& arguments) {
  const auto [key, fallback] = arguments.bind_by_position({{"key"}, {"default", nullptr}});
  require_hashable(key);
  const Value* found = find_entry(self.items(), key);
  return found == nullptr ? fallback : *found;
}

template <Type view>
Value view_of_dict(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  if (view == Type::kDictItems) return {pairs_of(self), view};
  Items items;
  for (size_t i = view == Type::kDictKeys ? 0 : 1; i < self.items().size(); i += 2)
    items.push_back(self.items()[i]);
  return {std::move(items), view};
}

constexpr Builtin kListMethods[]{
    {"copy", copy_container}, {"count", count_in_list}, {"index", index_in_list}};

constexpr Builtin kDictMethods[]{{"get", get_from_dict},
                                 {"items", view_of_dict<Type::kDictItems>},
                                 {"keys", view_of_dict<Type::kDictKeys>},
                                 {"values", view_of_dict<Type::kDictValues>},
                                 {"copy", copy_container},
                                 {"fromkeys"}};

}  // namespace

std::span<const Builtin> list_methods() { return kListMethods; }

std::span<const Builtin> dict_methods() { return kDictMethods; }

}  // namespace strain::jinja
