#include "trainer/chat/jinja/format.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/chat/jinja/access.h"
#include "trainer/chat/jinja/arithmetic.h"
#include "trainer/chat/jinja/compare.h"
#include "trainer/chat/jinja/format_field.h"
#include "trainer/chat/jinja/printing.h"
#include "trainer/io/unicode.h"

namespace strain::jinja {
namespace {

// Removes and returns the text before the first of the characters in `stops`, or all of it if there is none.
std::string_view take_until(std::string_view& rest, std::string_view stops) {
  const std::string_view taken = rest.substr(0, rest.find_first_of(stops));
  rest.remove_prefix(taken.size());
  return taken;
}

const Value& named_value(std::span<const Value> entries, std::string_view name) {
  const Value* found = find_entry(entries, Value::borrow(name));
  if (found == nullptr) throw Error("the format has no value for {}", in_quotes(name));
  return *found;
}

const Value& numbered_value(std::span<const Value> values, size_t index) {
  if (index >= values.size()) throw Error("the format has more fields than values");
  return values[index];
}

std::string_view pattern_text(const Value& pattern) {
  if (pattern.is_markup() || pattern.has_marks())
    refuse_unsupported("a format that is marked safe or has a generation block");
  Budget::charge_characters(pattern.text().size());
  return pattern.text();
}

// Parses the conversion specifier that follows "%" or "%(name)", and returns `value` formatted by it.
CountedString percent_field(std::string_view& rest, const Value& value) {
  FieldFormat format{.alignment = '>'};
  bool pads_with_zeros = false;
  while (const char flag = take_one_of(rest, "-+ 0")) {
    if (flag == '-') format.alignment = '<';
    if (flag == '+' || (flag == ' ' && format.sign == 0)) format.sign = flag;
    pads_with_zeros |= flag == '0';
  }
  format.width = take_number(rest).value_or(0);
  if (take_one_of(rest, ".") != 0) format.precision = take_number(rest).value_or(0);
  format.type = take_one_of(rest, "srdiuoxXeEfFgG");
  if (format.type == 0) refuse_unsupported("the format " + in_quotes("%" + std::string(rest.substr(0, 1))));
  if (format.type == 's' || format.type == 'r') {
    return format_field(
        format.type == 's' ? to_text(value) : to_repr(value),
        {.alignment = format.alignment, .width = format.width, .precision = format.precision});
  }
  if (!value.is_number()) value.refuse("a number to format");
  if (pads_with_zeros && format.alignment == '>') {
    format.alignment = '=';
    format.fill = "0";
  }
  if (format.type == 'i' || format.type == 'u') format.type = 'd';
  if (format.precision && std::string_view("doxX").find(format.type) != std::string_view::npos)
    refuse_unsupported("a precision for an integer");
  return format_field(
      format.type == 'd' && value.is(Type::kFloat) ? truncate_to_integer(value.real()) : value, format);
}

// Parses the format specification that follows the colon in a replacement field.
FieldFormat brace_format(std::string_view rest, bool is_number) {
  FieldFormat format;
  const size_t fill_bytes = first_character(rest).bytes;
  const bool has_fill = rest.find_first_of("<>^=", fill_bytes) == fill_bytes;
  if (has_fill) {
    format.fill = rest.substr(0, fill_bytes);
    rest.remove_prefix(fill_bytes);
  }
  format.alignment = take_one_of(rest, "<>^=");
  format.sign = take_one_of(rest, "+- ");
  if (format.sign == '-' && is_number) format.sign = 0;
  if (!has_fill && take_one_of(rest, "0") != 0) {
    format.fill = "0";
    if (format.alignment == 0 && is_number) format.alignment = '=';
  }
  format.width = take_number(rest).value_or(0);
  format.grouping = take_one_of(rest, ",_");
  if (take_one_of(rest, ".") != 0 && !(format.precision = take_number(rest)))
    throw Error("a format lacks its precision");
  format.type = take_one_of(rest, "bcdeEfFgGnosxX%");
  if (!rest.empty()) refuse_unsupported("the format " + in_quotes(rest));
  return format;
}

class BraceFormatter {
 public:
  explicit BraceFormatter(const Arguments& arguments) : arguments_(arguments) {}

  // `field` is the text between a pair of braces.
  CountedString write(std::string_view field) {
    Value value = with_parts(first_value(take_until(field, ".[!:")), field);
    if (take_one_of(field, "!") != 0) {
      const char conversion = take_one_of(field, "rs");
      if (conversion == 0) refuse_unsupported("a conversion other than !r or !s");
      value = conversion == 'r' ? to_repr(value) : to_text(value);
    }
    if (!field.empty() && take_one_of(field, ":") == 0)
      throw Error("a format's field has {} in place of a colon", in_quotes(field));
    if (field.empty()) return format_field(to_text(value), {});
    if (value.is_markup()) throw Error("a string that is marked safe cannot have a format");
    return format_field(value, brace_format(field, value.is_number()));
  }

 private:
  Value first_value(std::string_view name) {
    std::string_view rest = name;
    const std::optional<int64_t> number = take_number(rest);
    if (!rest.empty()) return named_value(arguments_.by_name, name);
    is_numbered_ |= number.has_value();
    const size_t index = number ? *number : next_++;
    if (is_numbered_ && next_ > 0) throw Error("a format numbers only some of its fields");
    return numbered_value(arguments_.by_position, index);
  }

  // Follows each ".name" and "[key]" at the start of `field`.
  static Value with_parts(Value value, std::string_view& field) {
    while (const char opening = take_one_of(field, ".[")) {
      const std::string_view name = take_until(field, opening == '.' ? ".[!:" : "]");
      if (name.empty() || (opening == '[' && take_one_of(field, "]") == 0))
        throw Error("a format has an incomplete field");
      std::string_view rest = name;
      const std::optional<int64_t> index = take_number(rest);
      value = opening == '.' ? get_attribute(value, Value::copy(name))
                             : get_item(value, rest.empty() ? Value(*index) : Value::copy(name));
    }
    return value;
  }

  const Arguments& arguments_;
  size_t next_ = 0;
  bool is_numbered_ = false;
};

}  // namespace

Value format_with_percent(const Value& pattern, const Value& values) {
  const std::span<const Value> list = values.is(Type::kTuple) ? values.items() : std::span(&values, 1);
  size_t used = 0;
  CountedString result;
  for (std::string_view rest = pattern_text(pattern);
       result += take_until(rest, "%"), take_one_of(rest, "%") != 0;) {
    if (take_one_of(rest, "%") != 0) {
      result += '%';
    } else if (take_one_of(rest, "(") != 0) {
      if (!values.is(Type::kDict)) values.refuse("a dict for a format with names");
      const Value& value = named_value(values.items(), take_until(rest, ")"));
      take_one_of(rest, ")");
      result += percent_field(rest, value);
      used = list.size();
    } else {
      result += percent_field(rest, numbered_value(list, used++));
    }
  }
  // Python treats any value that can be subscripted as a mapping, and does not require a mapping to be used.
  const bool is_mapping = values.is(Type::kDict) || values.is(Type::kList) || values.is(Type::kRange) ||
                          values.is(Type::kUndefined);
  if (used < list.size() && !is_mapping) throw Error("the format has fewer fields than values");
  return result;
}

Value format_with_braces(const Value& pattern, Arguments& arguments) {
  BraceFormatter formatter(arguments);
  CountedString result;
  for (std::string_view rest = pattern_text(pattern); result += take_until(rest, "{}"), !rest.empty();) {
    const char brace = take_one_of(rest, "{}");
    if (take_one_of(rest, {&brace, 1}) != 0) {
      result += brace;
      continue;
    }
    const std::string_view field = take_until(rest, "{}");
    if (brace == '{' && rest.starts_with('{')) refuse_unsupported("a format with a field inside a field");
    if (brace == '}' || take_one_of(rest, "}") == 0) throw Error("a format has an unpaired brace");
    result += formatter.write(field);
  }
  return result;
}

}  // namespace strain::jinja
