// Looks up the filters, tests and methods that a template can use.
#pragma once

#include <span>
#include <string_view>

#include "trainer/chat/jinja/function.h"

namespace strain::jinja {

struct Builtin {
  // Runs `body`. Throws if the result has lost the positions of the generation blocks in its input.
  Value apply(const Value& subject, Arguments& arguments) const;

  std::string_view name;
  Value (*body)(const Value& subject, Arguments& arguments) = nullptr;  // null if it is not supported
};

// Each returns null for a name that does not exist in Jinja or Python either.
const Builtin* find_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_method(const Value& subject, std::string_view name);

// These look up a name that is known only during rendering, and throw if it does not exist.
const Builtin& filter_named(std::string_view name);
const Builtin& test_named(std::string_view name);

// These return the lookup tables. Each is defined in the .cpp file of the same name.
std::span<const Builtin> text_filters();
std::span<const Builtin> number_filters();
std::span<const Builtin> sequence_filters();
std::span<const Builtin> generator_filters();
std::span<const Builtin> value_tests();
std::span<const Builtin> text_methods();
std::span<const Builtin> list_methods();  // this and dict_methods() are in container_methods.cpp
std::span<const Builtin> dict_methods();

// Returns the part of `item` that a filter's "attribute" argument selects. That argument is a key, an index,
// or a path such as "function.name". An undefined part is replaced by `fallback`, unless that is none.
Value select_attribute(Value item, const Value& attribute, const Value& fallback = nullptr);

// Returns the selected attribute as a sort key. A string is lowercased unless `is_case_sensitive` is true.
Value comparison_key(const Value& item, const Value& attribute, const Value& is_case_sensitive);

}  // namespace strain::jinja
