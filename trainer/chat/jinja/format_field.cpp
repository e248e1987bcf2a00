#include "trainer/chat/jinja/format_field.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string>

#include "runtime/error.h"
#include "trainer/chat/jinja/printing.h"
#include "trainer/chat/jinja/python_text.h"

namespace strain::jinja {
namespace {

constexpr int64_t kMaxPrecision = 100;

bool is_one_of(char type, std::string_view choices) { return choices.find(type) != std::string_view::npos; }

std::string integer_digits(const Value& number, const FieldFormat& format) {
  if (format.precision) throw Error("the format of an integer cannot have a precision");
  if (format.type == 0 || format.type == 'd')
    return std::string(number.is_integral() ? std::to_string(number.integer()) : number.digits());
  if (format.grouping != 0) refuse_unsupported("grouping digits that are not decimal");
  return fmt::format(fmt::runtime(std::string("{:") + format.type + '}'), number.integer());
}

std::string float_digits(double number, const FieldFormat& format) {
  if (format.type == 0 && !format.precision) return float_repr(number);
  if (format.type == 0) refuse_unsupported("a precision without a type such as \"f\"");
  if (format.precision > kMaxPrecision) refuse_unsupported("a precision above 100");
  const bool is_percentage = format.type == '%';
  const std::string pattern = std::string("%.*") + (is_percentage ? 'f' : format.type);
  std::string digits(512, ' ');
  Budget::charge_characters(digits.size());
  if (std::isnan(number)) number = std::abs(number);
  digits.resize(std::snprintf(digits.data(), digits.size(), pattern.c_str(),
                              static_cast<int>(format.precision.value_or(6)),
                              is_percentage ? 100 * number : number));
  return is_percentage ? digits + '%' : digits;
}

CountedString grouped(std::string_view digits, char separator) {
  const size_t whole = std::min(digits.find_first_not_of("0123456789"), digits.size());
  CountedString result;
  for (size_t i = 0; i < digits.size(); ++i) {
    if (separator != 0 && i > 0 && i < whole && (whole - i) % 3 == 0) result += separator;
    result += digits[i];
  }
  return result;
}

CountedString format_number(const Value& number, const FieldFormat& format) {
  const bool is_integer = !number.is(Type::kFloat) && (format.type == 0 || is_one_of(format.type, "dboxX"));
  if (is_one_of(format.type, "cn")) refuse_unsupported(fmt::format("the format \"{}\"", format.type));
  if (!is_integer && format.type != 0 && !is_one_of(format.type, "eEfFgG%"))
    throw Error("{} cannot have this format", number.kind());
  const std::string written =
      is_integer ? integer_digits(number, format) : float_digits(number.real(), format);
  std::string_view digits = written;
  const char sign = take_one_of(digits, "-") != 0 ? '-' : format.sign;
  CountedString result(sign == 0 ? 0 : 1, sign);
  if (format.alignment == '=') {
    if (format.grouping != 0) refuse_unsupported("grouping digits with padding after the sign");
    return result.append(pad(digits, format.width - std::ssize(result), '>', format.fill));
  }
  return pad(result.append(grouped(digits, format.grouping)), format.width,
             format.alignment == 0 ? '>' : format.alignment, format.fill);
}

}  // namespace

CountedString format_field(const Value& value, const FieldFormat& format) {
  if (value.is_number()) return format_number(value, format);
  if (value.has_marks()) refuse_unsupported("formatting the text of a generation block");
  std::string_view text = value.text();
  if ((format.type != 0 && format.type != 's') || format.sign != 0 || format.grouping != 0 ||
      format.alignment == '=') {
    throw Error("a string cannot have the format of a number");
  }
  if (format.precision) text = text.substr(0, offset_of_character(text, *format.precision));
  return pad(text, format.width, format.alignment == 0 ? '<' : format.alignment, format.fill);
}

char take_one_of(std::string_view& rest, std::string_view choices) {
  if (rest.empty() || !is_one_of(rest.front(), choices)) return 0;
  const char taken = rest.front();
  rest.remove_prefix(1);
  return taken;
}

std::optional<int64_t> take_number(std::string_view& rest) {
  std::optional<int64_t> number;
  while (const char digit = take_one_of(rest, "0123456789")) {
    number = 10 * number.value_or(0) + (digit - '0');
    if (number > INT32_MAX) throw Error("a number in a format is too large");
  }
  return number;
}

}  // namespace strain::jinja
