#include "trainer/chat/jinja/builtins.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/chat/jinja/access.h"
#include "trainer/chat/jinja/format_field.h"
#include "trainer/chat/jinja/python_characters.h"
#include "trainer/chat/jinja/python_text.h"
#include "trainer/io/unicode.h"

namespace strain::jinja {
namespace {

constexpr Builtin kUnsupportedFilters[]{{"filesizeformat"}, {"groupby"},   {"pprint"},    {"random"},
                                        {"slice"},          {"striptags"}, {"urlencode"}, {"urlize"},
                                        {"wordwrap"},       {"xmlattr"}};

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

}  // namespace

Value Builtin::apply(const Value& subject, Arguments& arguments) const {
  if (body == nullptr) refuse_unsupported(in_quotes(name));
  const bool has_marks = subject.has_marks() || std::ranges::any_of(arguments.by_position, &Value::has_marks);
  Value result = body(subject, arguments);
  if (has_marks && result.is(Type::kText) && result.is_true() && !result.has_marks()) {
    refuse_unsupported(fmt::format("changing the text of a generation block with \"{}\"", name));
  }
  return result;
}

const Builtin* find_filter(std::string_view name) {
  for (const auto table : {text_filters(), number_filters(), sequence_filters(), generator_filters()}) {
    if (const Builtin* found = find_builtin(table, name)) return found;
  }
  return find_builtin(kUnsupportedFilters, name);
}

const Builtin* find_test(std::string_view name) { return find_builtin(value_tests(), name); }

const Builtin* find_method(const Value& subject, std::string_view name) {
  if (subject.is(Type::kDict)) return find_builtin(dict_methods(), name);
  if (subject.is_indexed())
    return name == "copy" && !subject.is(Type::kList) ? nullptr : find_builtin(list_methods(), name);
  if (!subject.is(Type::kText)) return nullptr;
  const Builtin* method = find_builtin(text_methods(), name);
  if (method != nullptr && subject.is_markup())
    refuse_unsupported(fmt::format("the method \"{}\" of a string that is marked safe", name));
  return method;
}

const Builtin& filter_named(std::string_view name) {
  if (const Builtin* filter = find_filter(name)) return *filter;
  throw Error("there is no filter named {}", in_quotes(name));
}

const Builtin& test_named(std::string_view name) {
  if (const Builtin* test = find_test(name)) return *test;
  throw Error("there is no test named {}", in_quotes(name));
}

Value select_attribute(Value item, const Value& attribute, const Value& fallback) {
  if (attribute.is(Type::kNone)) return item;
  for (Value key : attribute.is(Type::kText) ? split(attribute, ".") : Items{attribute}) {
    if (key.is(Type::kText) && key.is_true() &&
        key.text().find_first_not_of("0123456789") == std::string_view::npos) {
      std::string_view digits = key.text();
      key = *take_number(digits);
    }
    item = get_item(item, key);
    if (item.is(Type::kUndefined) && !fallback.is(Type::kNone)) item = fallback;
  }
  return item;
}

Value comparison_key(const Value& item, const Value& attribute, const Value& is_case_sensitive) {
  const Value key = select_attribute(item, attribute);
  return key.is(Type::kText) && !is_case_sensitive.is_true() ? to_lower(key.text()) : key;
}

}  // namespace strain::jinja
