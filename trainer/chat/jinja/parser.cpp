#include "trainer/chat/jinja/parser.h"

#include <fmt/format.h>

#include <algorithm>

#include "trainer/io/unicode.h"

namespace strain::jinja {
namespace {

constexpr int kMaxSourceDepth = 100;

}  // namespace

Parser::NestingGuard::NestingGuard(Parser& parser) : depth_(parser.depth_) {
  if (++depth_ > kMaxSourceDepth)
    refuse_at(parser.peek().line, fmt::format("the template is nested more than {} deep", kMaxSourceDepth));
}

void Parser::parse() {
  program_.body.scope = names_.open(/*has_frame=*/true);
  program_.body.statements = parse_statements();
  if (next().kind != Token::Kind::kEnd) refuse_token();
  for (const Expression* unknown : unknown_builtins_) {
    refuse_at(unknown->line,
              fmt::format("there is no {} named {}", unknown->kind == Kind::kFilter ? "filter" : "test",
                          in_quotes(unknown->value.text())));
  }
  names_.resolve();
}

const Token& Parser::peek(size_t ahead) const {
  return program_.tokens[std::min(position_ + ahead, program_.tokens.size() - 1)];
}

const Token& Parser::next() {
  const Token& token = peek();
  if (token.kind != Token::Kind::kEnd) ++position_;
  return token;
}

bool Parser::sees(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::kName || token.kind == Token::Kind::kOperator) && token.text == word;
}

bool Parser::take(std::string_view word) {
  if (!sees(word)) return false;
  ++position_;
  return true;
}

void Parser::expect(std::string_view word) {
  if (!take(word))
    refuse_at(peek().line, fmt::format("expected \"{}\", found {}", word, in_quotes(peek().text)));
}

std::string_view Parser::expect(Token::Kind kind) {
  if (peek().kind != kind) refuse_token();
  return next().text;
}

void Parser::refuse_token() const {
  refuse_at(peek().line, peek().kind == Token::Kind::kEnd ? "the template ends inside a block"
                                                          : "unexpected " + in_quotes(peek().text));
}

Expression* Parser::make(Kind kind, Operands operands, Value value) {
  const int line = program_.tokens[std::max<size_t>(position_, 1) - 1].line;
  return &program_.expressions.emplace_back(Expression{kind, line, std::move(operands), std::move(value)});
}

Expression* Parser::operation(Expression::Operator function, const Expression* left,
                              const Expression* right) {
  Expression* made = make(Kind::kOperator, {left, right});
  made->operators = {function};
  return made;
}

}  // namespace strain::jinja
