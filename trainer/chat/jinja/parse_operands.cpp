// Parses operands: literals, names, subscripts, calls, filters and tests.
#include <cstdlib>
#include <set>

#include "runtime/error.h"
#include "trainer/chat/jinja/access.h"
#include "trainer/chat/jinja/literals.h"
#include "trainer/chat/jinja/parser.h"
#include "trainer/io/unicode.h"

namespace strain::jinja {

const Expression* Parser::parse_primary() {
  if (peek().kind == Token::Kind::kName) return parse_name();
  if (peek().kind == Token::Kind::kFloat) return constant(std::strtod(next().text.c_str(), nullptr));
  if (peek().kind == Token::Kind::kInteger) {
    const Token& number = next();
    try {
      return constant(integer_literal_value(number.text));
    } catch (const Error& error) {
      refuse_at(number.line, error.what());
    }
  }
  if (peek().kind == Token::Kind::kString) {
    std::string& joined = program_.strings.emplace_back();
    while (peek().kind == Token::Kind::kString) joined += next().text;
    return constant(Value::borrow(joined));
  }
  if (take("[")) return parse_items(Kind::kList, "]");
  if (take("{")) return parse_items(Kind::kDict, "}");
  if (!take("(")) refuse_token();
  const Expression* inside = sees(")") ? make(Kind::kTuple) : parse_tuple();
  expect(")");
  return inside;
}

const Expression* Parser::parse_name() {
  if (take("true") || take("True")) return constant(true);
  if (take("false") || take("False")) return constant(false);
  if (take("none") || take("None")) return constant(nullptr);
  Expression* name = variable(next().text);
  names_.read(*name);
  ++reads_[name->value.text()];
  return name;
}

const Expression* Parser::parse_items(Kind kind, std::string_view closing) {
  Operands items;
  while (!sees(closing)) {
    items.push_back(parse_expression());
    if (kind == Kind::kDict) {
      expect(":");
      items.push_back(parse_expression());
    }
    if (!take(",")) break;
  }
  expect(closing);
  return make(kind, std::move(items));
}

const Expression* Parser::parse_postfix(const Expression* subject) {
  while (true) {
    if (take("[")) {
      subject = parse_subscript(subject);
    } else if (sees("(")) {
      subject = parse_arguments(make(Kind::kCall, {subject}));
    } else if (!take(".")) {
      return subject;
    } else if (peek().kind == Token::Kind::kInteger) {
      subject = operation(get_item, subject, parse_primary());
    } else {
      subject = make(Kind::kAttribute, {subject}, Value::borrow(expect(Token::Kind::kName)));
    }
  }
}

const Expression* Parser::parse_subscript(const Expression* subject) {
  const auto parse_bound = [&] { return sees(":") || sees("]") ? constant(nullptr) : parse_expression(); };
  const Expression* first = sees(":") ? constant(nullptr) : parse_expression();
  if (take("]")) return operation(get_item, subject, first);
  expect(":");
  const Expression* stop = parse_bound();
  const Expression* step = take(":") ? parse_bound() : constant(nullptr);
  expect("]");
  return make(Kind::kSlice, {subject, first, stop, step});
}

const Expression* Parser::parse_filters(const Expression* subject) {
  while (true) {
    if (take("|")) {
      subject = parse_builtin(Kind::kFilter, subject);
    } else if (take("is")) {
      subject = parse_test(subject);
    } else if (sees("(")) {
      subject = parse_arguments(make(Kind::kCall, {subject}));
    } else {
      return subject;
    }
  }
}

// Reads a filter's or a test's name, and any arguments in parentheses.
Expression* Parser::parse_builtin(Kind kind, const Expression* subject) {
  std::string& name = program_.strings.emplace_back(expect(Token::Kind::kName));
  while (take(".")) name.append(".").append(expect(Token::Kind::kName));
  Expression* use = make(kind, {subject}, Value::borrow(name));
  use->builtin = kind == Kind::kFilter ? find_filter(name) : find_test(name);
  if (use->builtin == nullptr && !names_.is_conditional()) unknown_builtins_.push_back(use);
  return sees("(") ? parse_arguments(use) : use;
}

// A test's one argument needs no parentheses, as in `x is divisibleby 3`.
const Expression* Parser::parse_test(const Expression* subject) {
  const bool is_negated = take("not");
  const bool has_parentheses = sees("(", 1);
  Expression* test = parse_builtin(Kind::kTest, subject);
  const bool starts_operand =
      peek().kind == Token::Kind::kOperator ? sees("[") || sees("{") : peek().kind != Token::Kind::kTagEnd;
  if (!has_parentheses && starts_operand && !sees("else") && !sees("or") && !sees("and")) {
    if (sees("is")) refuse_token();
    test->operands.push_back(parse_postfix(parse_primary()));
  }
  return is_negated ? make(Kind::kNot, {test}) : test;
}

Expression* Parser::parse_arguments(Expression* call) {
  expect("(");
  std::set<std::string_view> names;
  bool has_list = false, has_dict = false;
  while (!sees(")")) {
    if (has_dict || (has_list && sees("*"))) refuse_token();
    if (sees("*") || sees("**")) {
      const bool is_list = next().text == "*";
      (is_list ? has_list : has_dict) = true;
      call->operands.push_back(
          make(is_list ? Kind::kListArguments : Kind::kDictArguments, {parse_expression()}));
    } else if (peek().kind == Token::Kind::kName && sees("=", 1)) {
      if (!names.insert(peek().text).second)
        refuse_at(peek().line, "the argument " + in_quotes(peek().text) + " is given twice");
      const Value name = Value::borrow(next().text);
      next();
      call->operands.push_back(make(Kind::kNamedArgument, {parse_expression()}, name));
    } else {
      if (has_list || !names.empty())
        refuse_at(peek().line, "a positional argument follows a keyword argument or a * argument");
      call->operands.push_back(parse_expression());
    }
    if (!take(",")) break;
  }
  expect(")");
  return call;
}

}  // namespace strain::jinja
