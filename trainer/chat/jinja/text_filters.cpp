// Jinja's filters that make or change a string.
#include <utility>

#include "runtime/error.h"
#include "trainer/chat/jinja/access.h"
#include "trainer/chat/jinja/arithmetic.h"
#include "trainer/chat/jinja/builtins.h"
#include "trainer/chat/jinja/format.h"
#include "trainer/chat/jinja/iteration.h"
#include "trainer/chat/jinja/json_value.h"
#include "trainer/chat/jinja/printing.h"
#include "trainer/chat/jinja/python_characters.h"
#include "trainer/chat/jinja/python_text.h"
#include "trainer/chat/jinja/text_builder.h"
#include "trainer/tokenizer/characters.h"

namespace strain::jinja {
namespace {

template <Value (*function)(const Value&)>
Value plain_filter(const Value& subject, Arguments& arguments) {
  arguments.expect_none();
  return function(subject);
}

template <Value (*function)(std::string_view)>
Value in_case(const Value& subject) {
  return function(to_text(subject).text()).as_markup(subject.is_markup());
}

Value mark_safe(const Value& subject) { return to_text(subject).as_markup(); }

Value force_escape(const Value& subject) { return escape_html(subject.as_markup(false)); }

// Unlike the method, the filter starts a word only after a space, a hyphen or an opening bracket.
Value title_of_words(const Value& subject) {
  const Value whole = to_text(subject);
  const std::string_view text = whole.text();
  CountedString result;
  size_t start = 0;
  const auto write_word = [&](size_t end) {
    const std::string_view word = text.substr(start, end - start);
    const size_t first = offset_of_character(word, 1);
    result.append(to_upper(word.substr(0, first)).text()).append(to_lower(word.substr(first)).text());
  };
  text::for_characters(text, [&](char32_t code, std::string_view bytes) {
    if (!is_python_space(code) && std::string_view("-({[<").find(bytes) == std::string_view::npos) return;
    const size_t at = bytes.data() - text.data();
    write_word(at);
    result += bytes;
    start = at + bytes.size();
  });
  write_word(text.size());
  return result;
}

Value count_words(const Value& subject) {
  const Value whole = to_text(subject);
  Budget::charge_characters(whole.text().size());
  int64_t count = 0;
  bool is_in_word = false;
  text::for_characters(whole.text(), [&](char32_t code, std::string_view /*bytes*/) {
    const bool was_in_word = std::exchange(is_in_word, code == '_' || is_alphanumeric(code));
    if (is_in_word && !was_in_word) ++count;
  });
  return count;
}

Value trim_filter(const Value& subject, Arguments& arguments) {
  return strip(to_text(subject), arguments.bind({{"chars", nullptr}})[0]);
}

Value center_filter(const Value& subject, Arguments& arguments) {
  return Value(center(to_text(subject).text(), arguments.bind({{"width", 80}})[0].integer()))
      .as_markup(subject.is_markup());
}

Value replace_filter(const Value& subject, Arguments& arguments) {
  const auto [old, replacement, limit] = arguments.bind({{"old"}, {"new"}, {"count", nullptr}});
  return replace(to_text(subject).as_markup(false), to_text(old).text(), to_text(replacement).text(),
                 limit.is(Type::kNone) ? -1 : limit.integer());
}

Value format_filter(const Value& subject, Arguments& arguments) {
  if (arguments.by_name.empty())
    return format_with_percent(to_text(subject), {arguments.by_position, Type::kTuple});
  if (!arguments.by_position.empty())
    throw Error("the filter \"format\" takes arguments by position or by name, not both");
  return format_with_percent(to_text(subject), {arguments.by_name, Type::kDict});
}

Value indent_filter(const Value& subject, Arguments& arguments) {
  const auto [width, indents_first, indents_blank] =
      arguments.bind({{"width", 4}, {"first", false}, {"blank", false}});
  if (width.is_markup()) refuse_unsupported("an indent that is marked safe");
  const Value indent = width.is(Type::kText) ? width : repeat(" ", width.integer());
  CountedString result;
  bool is_first = true;
  for (const Value& line : split_lines(CountedString(subject.text()) + '\n')) {
    if (!is_first) result += '\n';
    if (is_first ? indents_first.is_true() : line.is_true() || indents_blank.is_true())
      result += indent.text();
    result += line.text();
    is_first = false;
  }
  return Value(std::move(result)).as_markup(subject.is_markup());
}

Value truncate_filter(const Value& subject, Arguments& arguments) {
  const auto [length, cuts_words, end, leeway] =
      arguments.bind({{"length", 255}, {"killwords", false}, {"end", "..."}, {"leeway", nullptr}});
  const Value spare = leeway.is(Type::kNone) ? 5 : leeway, room = subtract(length, length_of(end));
  if (room.real() < 0 || spare.real() < 0)
    throw Error("the filter \"truncate\" has too small a length or leeway");
  if (static_cast<double>(length_of(subject)) <= length.real() + spare.real()) return subject;
  const Value kept = get_slice(subject, nullptr, room);
  return add(cuts_words.is_true() ? kept : split_from_right(kept, " ", 1).front(), end);
}

Value join_filter(const Value& subject, Arguments& arguments) {
  const auto [separator, attribute] = arguments.bind({{"d", ""}, {"attribute", nullptr}});
  const Value between = to_text(separator);
  TextBuilder joined;
  bool is_first = true;
  for (const Value& item : items_of(subject)) {
    if (!std::exchange(is_first, false)) joined.append_string(between);
    joined.append_string(to_text(select_attribute(item, attribute)));
  }
  return joined.take();
}

constexpr Builtin kTextFilters[]{{"string", plain_filter<to_text>},
                                 {"safe", plain_filter<mark_safe>},
                                 {"e", plain_filter<escape_html>},
                                 {"escape", plain_filter<escape_html>},
                                 {"forceescape", plain_filter<force_escape>},
                                 {"lower", plain_filter<in_case<to_lower>>},
                                 {"upper", plain_filter<in_case<to_upper>>},
                                 {"capitalize", plain_filter<in_case<capitalize>>},
                                 {"title", plain_filter<title_of_words>},
                                 {"wordcount", plain_filter<count_words>},
                                 {"trim", trim_filter},
                                 {"center", center_filter},
                                 {"replace", replace_filter},
                                 {"format", format_filter},
                                 {"indent", indent_filter},
                                 {"truncate", truncate_filter},
                                 {"join", join_filter},
                                 {"tojson", to_json}};

}  // namespace

std::span<const Builtin> text_filters() { return kTextFilters; }

}  // namespace strain::jinja
