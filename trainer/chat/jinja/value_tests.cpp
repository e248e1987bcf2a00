// Jinja's tests, as in `x is string`.
#include "trainer/chat/jinja/arithmetic.h"
#include "trainer/chat/jinja/builtins.h"
#include "trainer/chat/jinja/compare.h"
#include "trainer/chat/jinja/iteration.h"
#include "trainer/chat/jinja/printing.h"
#include "trainer/chat/jinja/python_characters.h"

namespace strain::jinja {
namespace {

template <auto holds>
Value property(const Value& subject, Arguments& arguments) {
  arguments.expect_none();
  return std::invoke(holds, subject);
}

template <Type... types>
Value has_type(const Value& subject, Arguments& arguments) {
  arguments.expect_none();
  return (subject.is(types) || ...);
}

template <bool (*holds)(const Value&, const Value&)>
Value relation(const Value& subject, Arguments& arguments) {
  return holds(subject, arguments.bind_by_position({{"other"}})[0]);
}

bool is_defined(const Value& value) { return !value.is(Type::kUndefined); }

template <bool flag>
bool is_exactly(const Value& value) {
  return value.is(Type::kBoolean) && value.is_true() == flag;
}

template <int remainder>
bool has_parity(const Value& value) {
  return equals(modulo(value, 2), remainder);
}

template <bool (*has_case)(std::string_view)>
bool prints_in_case(const Value& value) {
  return has_case(to_text(value).text());
}

template <const Builtin* (*find)(std::string_view)>
bool names_builtin(const Value& value) {
  require_hashable(value);
  return value.is(Type::kText) && find(value.text()) != nullptr;
}

template <bool (*accepts)(std::partial_ordering)>
bool is_ordered(const Value& left, const Value& right) {
  return accepts(order(left, right));
}

bool differs(const Value& left, const Value& right) { return !equals(left, right); }

bool is_inside(const Value& part, const Value& container) { return contains(container, part); }

bool is_divisible(const Value& value, const Value& divisor) { return equals(modulo(value, divisor), 0); }

// Whether two equal strings or numbers are the same object depends on how Python created them, so that case
// is not supported.
bool is_same_object(const Value& left, const Value& right) {
  if (left.type() != right.type() || !equals(left, right)) return false;
  if (left.is(Type::kNone) || left.is(Type::kBoolean) || left.has_object()) return true;
  refuse_unsupported("the test \"sameas\" on equal values other than none, true and false");
}

constexpr auto kEqual = relation<equals>, kUnequal = relation<differs>;
constexpr auto kLess = relation<is_ordered<std::is_lt>>, kAtMost = relation<is_ordered<std::is_lteq>>;
constexpr auto kGreater = relation<is_ordered<std::is_gt>>, kAtLeast = relation<is_ordered<std::is_gteq>>;

// clang-format off
constexpr Builtin kValueTests[]{
    {"==", kEqual}, {"eq", kEqual}, {"equalto", kEqual},
    {"!=", kUnequal}, {"ne", kUnequal},
    {"<", kLess}, {"lt", kLess}, {"lessthan", kLess},
    {">", kGreater}, {"gt", kGreater}, {"greaterthan", kGreater},
    {"<=", kAtMost}, {"le", kAtMost},
    {">=", kAtLeast}, {"ge", kAtLeast},
    {"in", relation<is_inside>},
    {"sameas", relation<is_same_object>},
    {"divisibleby", relation<is_divisible>},
    {"defined", property<is_defined>},
    {"undefined", has_type<Type::kUndefined>},
    {"none", has_type<Type::kNone>},
    {"boolean", has_type<Type::kBoolean>},
    {"true", property<is_exactly<true>>},
    {"false", property<is_exactly<false>>},
    {"integer", has_type<Type::kInteger, Type::kLongInteger>},
    {"float", has_type<Type::kFloat>},
    {"number", property<&Value::is_number>},
    {"string", has_type<Type::kText>},
    {"mapping", has_type<Type::kDict>},
    {"sequence", has_type<Type::kUndefined, Type::kText, Type::kList, Type::kTuple, Type::kRange, Type::kDict>},
    {"iterable", property<is_iterable>},
    {"callable", has_type<Type::kUndefined, Type::kFunction, Type::kLoop>},
    {"escaped", property<&Value::is_markup>},
    {"even", property<has_parity<0>>},
    {"odd", property<has_parity<1>>},
    {"lower", property<prints_in_case<is_all_lower>>},
    {"upper", property<prints_in_case<is_all_upper>>},
    {"filter", property<names_builtin<find_filter>>},
    {"test", property<names_builtin<find_test>>}};
// clang-format on

}  // namespace

std::span<const Builtin> value_tests() { return kValueTests; }

}  // namespace strain::jinja
