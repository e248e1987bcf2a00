#include "trainer/chat/jinja/arithmetic.h"

#include <cmath>
#include <utility>

#include "runtime/error.h"
#include "trainer/chat/jinja/format.h"
#include "trainer/chat/jinja/iteration.h"
#include "trainer/chat/jinja/printing.h"
#include "trainer/chat/jinja/python_text.h"
#include "trainer/chat/jinja/text_builder.h"

namespace strain::jinja {
namespace {

bool are_integral(const Value& left, const Value& right) { return left.is_integral() && right.is_integral(); }

bool is_list_or_tuple(const Value& value) { return value.is(Type::kList) || value.is(Type::kTuple); }

void refuse_overflow(bool overflows) {
  if (overflows) refuse_unsupported("computing with an integer beyond 64 bits");
}

void require_divisor(const Value& divisor) {
  if (divisor.real() == 0) throw Error("division by zero");
}

Value repeated(const Value& sequence, int64_t count) {
  if (sequence.is(Type::kText)) {
    if (sequence.has_marks()) refuse_unsupported("repeating the text of a generation block");
    return Value(repeat(sequence.text(), count)).as_markup(sequence.is_markup());
  }
  Items items;
  while (sequence.is_true() && count-- > 0)
    items.insert(items.end(), sequence.items().begin(), sequence.items().end());
  return {std::move(items), sequence.type()};
}

// Python's quotient is rounded down, and its remainder has the sign of the divisor.
std::pair<Value, Value> quotient_and_remainder(const Value& left, const Value& right) {
  require_divisor(right);
  if (are_integral(left, right)) {
    const int64_t dividend = left.integer(), divisor = right.integer();
    if (divisor == -1) return {negate(left), 0};
    const int64_t rest = dividend % divisor;
    if (rest != 0 && (rest < 0) != (divisor < 0)) return {dividend / divisor - 1, rest + divisor};
    return {dividend / divisor, rest};
  }
  const double dividend = left.real(), divisor = right.real();
  double rest = std::fmod(dividend, divisor), quotient = (dividend - rest) / divisor;
  if (rest != 0 && (rest < 0) != (divisor < 0)) {
    rest += divisor;
    quotient -= 1;
  }
  const double below = std::floor(quotient);
  return {quotient == 0            ? std::copysign(0.0, dividend / divisor)
          : quotient - below > 0.5 ? below + 1
                                   : below,
          rest == 0 ? std::copysign(0.0, divisor) : rest};
}

}  // namespace

Value add(const Value& left, const Value& right) {
  if (left.is(Type::kText)) {
    if (!right.is(Type::kText)) right.refuse("a string to add to a string");
    const bool is_markup = left.is_markup() || right.is_markup();
    TextBuilder sum;
    for (const Value* part : {&left, &right}) sum.append_string(is_markup ? escape_html(*part) : *part);
    return sum.take().as_markup(is_markup);
  }
  if (is_list_or_tuple(left)) {
    if (right.type() != left.type()) right.refuse(left.kind());
    Items items;
    items.reserve(left.items().size() + right.items().size());
    for (const Value* part : {&left, &right})
      items.insert(items.end(), part->items().begin(), part->items().end());
    return {std::move(items), left.type()};
  }
  if (!left.is_number()) left.refuse("a string, a number or a list before \"+\"");
  if (!are_integral(left, right)) return left.real() + right.real();
  int64_t sum = 0;
  refuse_overflow(__builtin_add_overflow(left.integer(), right.integer(), &sum));
  return sum;
}

Value subtract(const Value& left, const Value& right) {
  if (left.is_dict_view() || right.is_dict_view()) refuse_unsupported("subtracting a view of a dict");
  if (!are_integral(left, right)) return left.real() - right.real();
  int64_t difference = 0;
  refuse_overflow(__builtin_sub_overflow(left.integer(), right.integer(), &difference));
  return difference;
}

Value multiply(const Value& left, const Value& right) {
  if (left.is(Type::kText) || is_list_or_tuple(left)) return repeated(left, right.integer());
  if (right.is(Type::kText) || is_list_or_tuple(right)) return repeated(right, left.integer());
  if (!are_integral(left, right)) return left.real() * right.real();
  int64_t product = 0;
  refuse_overflow(__builtin_mul_overflow(left.integer(), right.integer(), &product));
  return product;
}

Value divide(const Value& left, const Value& right) {
  require_divisor(right);
  if (are_integral(left, right) && std::max(std::abs(left.real()), std::abs(right.real())) >= 0x1p53) {
    refuse_unsupported("dividing integers beyond 53 bits with \"/\"");
  }
  return left.real() / right.real();
}

Value floor_divide(const Value& left, const Value& right) {
  return quotient_and_remainder(left, right).first;
}

Value modulo(const Value& left, const Value& right) {
  return left.is(Type::kText) ? format_with_percent(left, right) : quotient_and_remainder(left, right).second;
}

Value power(const Value& left, const Value& right) {
  if (are_integral(left, right) && right.integer() >= 0) {
    Value result = 1, square = left;
    for (int64_t bits = right.integer(); bits > 0; bits /= 2) {
      if (bits % 2 == 1) result = multiply(result, square);
      if (bits > 1) square = multiply(square, square);
    }
    return result;
  }
  const double result = std::pow(left.real(), right.real());
  if (std::isfinite(left.real()) && std::isfinite(right.real())) {
    if (std::isnan(result)) refuse_unsupported("a complex number");
    if (std::isinf(result)) throw Error("the result of \"**\" is infinite");
  }
  return result;
}

Value negate(const Value& number) {
  return number.is_integral() ? subtract(0, number) : Value(-number.real());
}

int64_t truncate_to_integer(double number) {
  if (!std::isfinite(number)) throw Error("cannot convert {} to an integer", float_repr(number));
  refuse_overflow(std::abs(number) >= 0x1p63);
  return static_cast<int64_t>(number);
}

}  // namespace strain::jinja
