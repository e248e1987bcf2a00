// Parses the operators of an expression, with one function for each level of precedence.
#include <utility>

#include "trainer/chat/jinja/arithmetic.h"
#include "trainer/chat/jinja/compare.h"
#include "trainer/chat/jinja/parser.h"

namespace strain::jinja {
namespace {

using Operator = Expression::Operator;

template <bool (*accepts)(std::partial_ordering)>
Value ordered(const Value& left, const Value& right) {
  return accepts(order(left, right));
}

Operator comparison_named(std::string_view name) {
  if (name == "==") return [](const Value& left, const Value& right) { return Value(equals(left, right)); };
  if (name == "!=") return [](const Value& left, const Value& right) { return Value(!equals(left, right)); };
  if (name == "in")
    return [](const Value& part, const Value& container) { return Value(contains(container, part)); };
  if (name == "not")
    return [](const Value& part, const Value& container) { return Value(!contains(container, part)); };
  if (name == "<") return ordered<std::is_lt>;
  if (name == "<=") return ordered<std::is_lteq>;
  if (name == ">") return ordered<std::is_gt>;
  if (name == ">=") return ordered<std::is_gteq>;
  return nullptr;
}

Value signed_number(const Value& number, const Value& is_negative) {
  return is_negative.is_true() ? negate(number) : negate(negate(number));
}

}  // namespace

// Commas make a tuple even without parentheses.
const Expression* Parser::parse_tuple(bool allows_if) {
  const auto parse_item = [&] { return allows_if ? parse_expression() : parse_or(); };
  Operands items{parse_item()};
  if (!sees(",")) return items.front();
  while (take(",") && peek().kind != Token::Kind::kTagEnd && !sees(")")) items.push_back(parse_item());
  return make(Kind::kTuple, std::move(items));
}

const Expression* Parser::parse_expression() {
  const NestingGuard guard(*this);
  const size_t unknown_before = unknown_builtins_.size();
  const Expression* result = parse_or();
  while (take("if")) {
    const Expression* condition = parse_or();
    result = make(Kind::kConditional, {result, condition, take("else") ? parse_expression() : constant({})});
    unknown_builtins_.resize(unknown_before);
  }
  return result;
}

const Expression* Parser::parse_or() {
  const Expression* left = parse_and();
  while (take("or")) left = make(Kind::kOr, {left, parse_and()});
  return left;
}

const Expression* Parser::parse_and() {
  const Expression* left = parse_not();
  while (take("and")) left = make(Kind::kAnd, {left, parse_not()});
  return left;
}

const Expression* Parser::parse_not() {
  if (!take("not")) return parse_comparison();
  const NestingGuard guard(*this);
  return make(Kind::kNot, {parse_not()});
}

const Expression* Parser::parse_comparison() {
  Operands operands{parse_sum()};
  std::vector<Operator> operators;
  while (sees(peek().text) && comparison_named(peek().text) != nullptr && (!sees("not") || sees("in", 1))) {
    operators.push_back(comparison_named(peek().text));
    if (next().text == "not") next();
    operands.push_back(parse_sum());
  }
  if (operators.empty()) return operands.front();
  Expression* chain = make(Kind::kComparison, std::move(operands));
  chain->operators = std::move(operators);
  return chain;
}

const Expression* Parser::parse_sum() {
  Operands terms{parse_concat()};
  const auto sum_so_far = [&] { return terms.size() == 1 ? terms.front() : make(Kind::kSum, terms); };
  while (sees("+") || sees("-")) {
    const bool adds = next().text == "+";
    const Expression* term = parse_concat();
    if (adds) {
      terms.push_back(term);
    } else {
      terms = {operation(subtract, sum_so_far(), term)};
    }
  }
  return sum_so_far();
}

const Expression* Parser::parse_concat() {
  Operands parts{parse_product()};
  while (take("~")) parts.push_back(parse_product());
  return parts.size() == 1 ? parts.front() : make(Kind::kConcat, std::move(parts));
}

const Expression* Parser::parse_product() {
  const Expression* left = parse_power();
  while (const Operator function = take("*")    ? multiply
                                   : take("/")  ? divide
                                   : take("//") ? floor_divide
                                   : take("%")  ? modulo
                                                : nullptr) {
    left = operation(function, left, parse_power());
  }
  return left;
}

// Jinja's "**" is left-associative, unlike Python's.
const Expression* Parser::parse_power() {
  const Expression* left = parse_filters(parse_unary());
  while (take("**")) left = operation(power, left, parse_filters(parse_unary()));
  return left;
}

const Expression* Parser::parse_unary() {
  if (!sees("-") && !sees("+")) return parse_postfix(parse_primary());
  const NestingGuard guard(*this);
  const Expression* is_negative = constant(next().text == "-");
  return operation(signed_number, parse_unary(), is_negative);
}

}  // namespace strain::jinja
