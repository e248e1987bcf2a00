// Jinja's filters that make or change a number.
#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <string>

#include "runtime/error.h"
#include "trainer/chat/jinja/arithmetic.h"
#include "trainer/chat/jinja/builtins.h"
#include "trainer/chat/jinja/python_characters.h"
#include "trainer/chat/jinja/python_text.h"
#include "trainer/tokenizer/characters.h"

namespace strain::jinja {
namespace {

// Prepares a string for C's number parsers: lowercases it, trims it, and removes underscores between digits.
std::string number_spelling(const Value& string) {
  Budget::charge_characters(string.text().size());
  const std::string_view text = trimmed(string.text());
  text::for_characters(text, [](char32_t code, std::string_view /*bytes*/) {
    if (code >= 0x80 && is_decimal(code)) refuse_unsupported("reading digits that are not ASCII");
  });
  const auto has_digit_at = [&](size_t at) { return at < text.size() && text[at] >= '0' && text[at] <= '9'; };
  std::string spelling;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '_' || !has_digit_at(i - 1) || !has_digit_at(i + 1)) spelling += text[i];
  }
  return ascii_lower_case(spelling);
}

std::optional<double> read_float(const std::string& spelling) {
  // strtod also reads hexadecimal numbers and "nan(...)", which Python does not.
  if (spelling.empty() || spelling.find_first_of("x(") != std::string::npos) return std::nullopt;
  char* end = nullptr;
  const double number = std::strtod(spelling.c_str(), &end);
  return end == spelling.data() + spelling.size() ? std::optional(number) : std::nullopt;
}

std::optional<int64_t> read_integer(std::string_view spelling) {
  if (spelling.starts_with('+') && !spelling.starts_with("+-")) spelling.remove_prefix(1);
  int64_t number = 0;
  const auto [end, failure] = std::from_chars(spelling.begin(), spelling.end(), number);
  if (end != spelling.end() || spelling.empty()) return std::nullopt;
  if (failure != std::errc()) refuse_unsupported("reading an integer beyond 64 bits");
  return number;
}

Value int_filter(const Value& subject, Arguments& arguments) {
  const auto [fallback, base] = arguments.bind({{"default", 0}, {"base", 10}});
  if (subject.is(Type::kLongInteger)) return subject;
  if (subject.is_integral() || subject.is(Type::kUndefined)) return subject.integer();
  if (subject.is(Type::kFloat))
    return std::isnan(subject.real()) ? fallback : truncate_to_integer(subject.real());
  if (!subject.is(Type::kText)) return fallback;
  if (!base.is_integral() || base.integer() != 10)
    refuse_unsupported("the filter \"int\" with a base other than 10");
  const std::string spelling = number_spelling(subject);
  if (const auto number = read_integer(spelling)) return *number;
  const auto number = read_float(spelling);
  return number && std::isfinite(*number) ? truncate_to_integer(*number) : fallback;
}

Value float_filter(const Value& subject, Arguments& arguments) {
  const auto [fallback] = arguments.bind({{"default", 0.0}});
  if (subject.is_number() || subject.is(Type::kUndefined)) return subject.real();
  const auto number = subject.is(Type::kText) ? read_float(number_spelling(subject)) : std::nullopt;
  return number ? *number : fallback;
}

Value abs_filter(const Value& subject, Arguments& arguments) {
  arguments.expect_none();
  return std::signbit(subject.real()) ? negate(subject) : add(subject, 0);
}

Value round_filter(const Value& subject, Arguments& arguments) {
  const auto [precision, method] = arguments.bind({{"precision", 0}, {"method", "common"}});
  if (!precision.is_integral() || precision.integer() < 0 || precision.integer() > 15)
    refuse_unsupported("the filter \"round\" with a precision outside 0 to 15");
  const double number = subject.real();
  if (method.text() == "common") {
    if (subject.is_integral()) return subject.integer();
    // Formatting rounds the exact binary value, which is what Python's round() does.
    Budget::charge_steps(100);
    return std::strtod(fmt::format("{:.{}f}", number, precision.integer()).c_str(), nullptr);
  }
  if (method.text() != "ceil" && method.text() != "floor")
    throw Error(R"(the method of rounding must be "common", "ceil" or "floor")");
  const Value scale = power(10, precision);
  const double scaled = multiply(subject, scale).real();
  return divide(truncate_to_integer(method.text() == "ceil" ? std::ceil(scaled) : std::floor(scaled)), scale);
}

constexpr Builtin kNumberFilters[]{
    {"int", int_filter}, {"float", float_filter}, {"abs", abs_filter}, {"round", round_filter}};

}  // namespace

std::span<const Builtin> number_filters() { return kNumberFilters; }

}  // namespace strain::jinja
