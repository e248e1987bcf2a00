// The methods of Python's str.
#include <algorithm>

#include "runtime/error.h"
#include "trainer/chat/jinja/access.h"
#include "trainer/chat/jinja/builtins.h"
#include "trainer/chat/jinja/format.h"
#include "trainer/chat/jinja/format_field.h"
#include "trainer/chat/jinja/iteration.h"
#include "trainer/chat/jinja/python_characters.h"
#include "trainer/chat/jinja/python_text.h"
#include "trainer/chat/jinja/text_builder.h"
#include "trainer/tokenizer/characters.h"

namespace strain::jinja {
namespace {

template <auto function>
Value without_arguments(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return function(self.text());
}

template <bool (*has_class)(char32_t)>
bool has_only(std::string_view text) {
  Budget::charge_characters(text.size());
  bool holds = !text.empty();
  text::for_characters(text,
                       [&](char32_t code, std::string_view /*bytes*/) { holds = holds && has_class(code); });
  return holds;
}

bool is_ascii_text(std::string_view text) { return count_characters(text) == std::ssize(text); }

template <Side side>
Value strip_method(const Value& self, Arguments& arguments) {
  return strip(self, arguments.bind_by_position({{"chars", nullptr}})[0], side);
}

template <Items (*function)(const Value&, const Value&, int64_t)>
Value split_method(const Value& self, Arguments& arguments) {
  const auto [separator, limit] = arguments.bind({{"sep", nullptr}, {"maxsplit", -1}});
  return function(self, separator, limit.integer());
}

// The arguments of a method such as str.find: what to look for, and the substring to search.
struct Search {
  Search(const Value& self, const Arguments& arguments) {
    const auto [pattern, start, end] =
        arguments.bind_by_position({{"sub"}, {"start", nullptr}, {"end", nullptr}});
    wanted = pattern;
    substring = self.text();
    if (arguments.by_position.size() == 1) return;
    substring = get_slice(self, start, end).text();
    if (!start.is(Type::kNone)) {
      const int64_t first =
          start.integer() < 0 ? length_of(get_slice(self, nullptr, start)) : start.integer();
      is_possible = first <= length_of(get_slice(self, nullptr, end));
    }
  }

  Value wanted;
  std::string_view substring;
  bool is_possible = true;  // false if the start is after the end, when not even "" is found
};

template <Side side>
Value has_affix(const Value& self, Arguments& arguments) {
  const Search search(self, arguments);
  const auto matches = [&](const Value& affix) {
    Budget::charge_copy(affix.text().size() + sizeof(Value));
    return search.is_possible && (side == Side::kLeft ? search.substring.starts_with(affix.text())
                                                      : search.substring.ends_with(affix.text()));
  };
  return search.wanted.is(Type::kTuple) ? std::ranges::any_of(search.wanted.items(), matches)
                                        : matches(search.wanted);
}

template <Side side>
Value remove_affix(const Value& self, Arguments& arguments) {
  const size_t bytes = arguments.bind_by_position({{"affix"}})[0].text().size();
  if (!has_affix<side>(self, arguments).is_true()) return self;
  return side == Side::kLeft ? self.part(bytes) : self.part(0, self.text().size() - bytes);
}

template <Side side, bool must_find>
Value find_position(const Value& self, Arguments& arguments) {
  const Search search(self, arguments);
  const std::string_view wanted = search.wanted.text();
  const size_t found =
      side == Side::kLeft ? find_text(search.substring, wanted) : find_last_text(search.substring, wanted);
  if (found != std::string_view::npos && search.is_possible) {
    return count_characters(self.text().substr(0, search.substring.data() - self.text().data() + found));
  }
  if (must_find) throw Error("the string does not contain {}", in_quotes(wanted));
  return -1;
}

Value count_occurrences(const Value& self, Arguments& arguments) {
  const Search search(self, arguments);
  const bool is_empty = search.wanted.text().empty();
  if (!search.is_possible) return 0;
  if (is_empty) return count_characters(search.substring) + 1;
  return std::ssize(split(Value::borrow(search.substring), search.wanted)) - 1;
}

template <Side side>
Value partition_method(const Value& self, Arguments& arguments) {
  const Value separator = Value::copy(arguments.bind_by_position({{"sep"}})[0].text());
  const Items parts = side == Side::kLeft ? split(self, separator, 1) : split_from_right(self, separator, 1);
  if (parts.size() == 2) return {Items{parts[0], separator, parts[1]}, Type::kTuple};
  return {side == Side::kLeft ? Items{self, "", ""} : Items{"", "", self}, Type::kTuple};
}

template <char alignment>
Value justify(const Value& self, Arguments& arguments) {
  const auto [width, fill] = arguments.bind_by_position({{"width"}, {"fillchar", " "}});
  if (count_characters(fill.text()) != 1) throw Error("the fill must be one character");
  return alignment == '^' ? center(self.text(), width.integer(), fill.text())
                          : pad(self.text(), width.integer(), alignment, fill.text());
}

Value fill_with_zeros(const Value& self, Arguments& arguments) {
  const int64_t width = std::max<int64_t>(arguments.bind_by_position({{"width"}})[0].integer(), 0);
  std::string_view digits = self.text();
  const int sign_bytes = take_one_of(digits, "+-") != 0 ? 1 : 0;
  return pad(digits, width - sign_bytes, '>', "0").insert(0, self.text().substr(0, sign_bytes));
}

Value join_method(const Value& self, Arguments& arguments) {
  TextBuilder joined;
  bool is_first = true;
  for (const Value& item : items_of(arguments.bind_by_position({{"iterable"}})[0])) {
    if (!std::exchange(is_first, false)) joined.append_string(self);
    joined.append_string(item);
  }
  return joined.take();
}

Value replace_method(const Value& self, Arguments& arguments) {
  const auto [old, replacement, limit] = arguments.bind_by_position({{"old"}, {"new"}, {"count", -1}});
  return replace(self, old.text(), replacement.text(), limit.integer());
}

Value lines_method(const Value& self, Arguments& arguments) {
  return split_lines(self, arguments.bind({{"keepends", false}})[0].integer() != 0);
}

constexpr Builtin kTextMethods[]{{"split", split_method<split>},
                                 {"rsplit", split_method<split_from_right>},
                                 {"splitlines", lines_method},
                                 {"strip", strip_method<Side::kBoth>},
                                 {"lstrip", strip_method<Side::kLeft>},
                                 {"rstrip", strip_method<Side::kRight>},
                                 {"startswith", has_affix<Side::kLeft>},
                                 {"endswith", has_affix<Side::kRight>},
                                 {"removeprefix", remove_affix<Side::kLeft>},
                                 {"removesuffix", remove_affix<Side::kRight>},
                                 {"replace", replace_method},
                                 {"join", join_method},
                                 {"format", format_with_braces},
                                 {"find", find_position<Side::kLeft, false>},
                                 {"rfind", find_position<Side::kRight, false>},
                                 {"index", find_position<Side::kLeft, true>},
                                 {"rindex", find_position<Side::kRight, true>},
                                 {"count", count_occurrences},
                                 {"partition", partition_method<Side::kLeft>},
                                 {"rpartition", partition_method<Side::kRight>},
                                 {"ljust", justify<'<'>},
                                 {"rjust", justify<'>'>},
                                 {"center", justify<'^'>},
                                 {"zfill", fill_with_zeros},
                                 {"lower", without_arguments<to_lower>},
                                 {"upper", without_arguments<to_upper>},
                                 {"capitalize", without_arguments<capitalize>},
                                 {"title", without_arguments<to_title>},
                                 {"islower", without_arguments<is_all_lower>},
                                 {"isupper", without_arguments<is_all_upper>},
                                 {"isascii", without_arguments<is_ascii_text>},
                                 {"isalpha", without_arguments<has_only<is_letter>>},
                                 {"isalnum", without_arguments<has_only<is_alphanumeric>>},
                                 {"isdecimal", without_arguments<has_only<is_decimal>>},
                                 {"isdigit", without_arguments<has_only<is_digit>>},
                                 {"isspace", without_arguments<has_only<is_python_space>>},
                                 {"casefold"},
                                 {"encode"},
                                 {"expandtabs"},
                                 {"format_map"},
                                 {"isidentifier"},
                                 {"isnumeric"},
                                 {"isprintable"},
                                 {"istitle"},
                                 {"maketrans"},
                                 {"swapcase"},
                                 {"translate"}};

}  // namespace

std::span<const Builtin> text_methods() { return kTextMethods; }

}  // namespace strain::jinja
