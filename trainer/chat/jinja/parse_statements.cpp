// Parses statements, which are the template's text and its {{ }} and {% %} tags.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "trainer/chat/jinja/parser.h"

namespace strain::jinja {

// Stops at the end of the source, or at a tag that ends a block.
std::vector<const Statement*> Parser::parse_statements() {
  const NestingGuard guard(*this);
  const auto is_over = [&] {
    if (peek().kind != Token::Kind::kBlockStart) return peek().kind == Token::Kind::kEnd;
    return peek(1).text.starts_with("end") || sees("else", 1) || sees("elif", 1);
  };
  std::vector<const Statement*> statements;
  while (!is_over()) statements.push_back(parse_statement());
  return statements;
}

const Statement* Parser::parse_statement() {
  constexpr std::array<std::string_view, 6> kUnsupportedTags{"autoescape", "block",  "extends",
                                                             "from",       "import", "include"};
  const Token& first = next();
  Statement& statement = program_.statements.emplace_back(Statement{Statement::Kind::kOutput, first.line});
  if (first.kind == Token::Kind::kText) {
    statement.expressions = {constant(Value::borrow(first.text))};
    return &statement;
  }
  if (first.kind == Token::Kind::kOutputStart) {
    statement.expressions = {parse_tuple()};
  } else if (take("print")) {
    statement.expressions = {parse_expression()};
  } else if (take("if")) {
    parse_if(statement);
  } else if (take("for")) {
    parse_for(statement);
  } else if (take("set")) {
    parse_set(statement);
  } else if (take("with")) {
    parse_with(statement);
  } else if (take("macro")) {
    parse_macro(statement);
  } else if (take("call")) {
    parse_call(statement);
  } else if (take("generation")) {
    parse_generation(statement);
  } else if (take("filter")) {
    statement.kind = Statement::Kind::kFilter;
    const Scope* scope = names_.open();
    statement.expressions = {parse_block_filters(/*starts_with_name=*/true)};
    statement.blocks = {parse_scoped_block(scope, "endfilter")};
  } else if (sees("break") || sees("continue")) {
    if (open_loops_ == 0)
      refuse_at(first.line, fmt::format("\"{}\" is not directly inside a loop", peek().text));
    statement.kind = next().text == "break" ? Statement::Kind::kBreak : Statement::Kind::kContinue;
  } else if (std::ranges::count(kUnsupportedTags, peek().text) > 0) {
    refuse_at(first.line, fmt::format("the tag \"{}\" is not supported", peek().text));
  } else {
    refuse_token();
  }
  expect(Token::Kind::kTagEnd);
  return &statement;
}

// Parses from the end of the opening tag up to the name of the closing tag, which must be one of `ends`.
Block Parser::parse_block(const Scope* scope, std::initializer_list<std::string_view> ends) {
  take(":");
  expect(Token::Kind::kTagEnd);
  Block block{scope, parse_statements()};
  expect(Token::Kind::kBlockStart);
  if (std::ranges::none_of(ends, [&](std::string_view end) { return sees(end); })) expect(*ends.begin());
  return block;
}

// Works like parse_block(), and then consumes the closing tag's name and closes the scope.
Block Parser::parse_scoped_block(const Scope* scope, std::string_view end) {
  Block block = parse_block(scope, {end});
  next();
  names_.close();
  return block;
}

// Parses an assignment target, which is a name or a tuple of targets. The caller declares the collected
// `variables`, because their scope depends on the tag.
const Expression* Parser::parse_target(std::vector<Expression*>& variables, bool allows_attribute) {
  const NestingGuard guard(*this);
  Operands targets;
  bool is_tuple = false;
  do {
    if (is_tuple && sees(")")) break;
    if (take("(")) {
      targets.push_back(parse_target(variables));
      expect(")");
    } else if (allows_attribute && peek().kind == Token::Kind::kName && sees(".", 1)) {
      const Expression* holder = parse_name();
      next();
      targets.push_back(make(Kind::kAttribute, {holder}, Value::borrow(expect(Token::Kind::kName))));
    } else {
      for (const char* word : {"true", "false", "none", "True", "False", "None"}) {
        if (sees(word)) refuse_token();
      }
      if (sees("loop") && open_loops_ > 0) refuse_at(peek().line, "the loop variable cannot be assigned");
      targets.push_back(variables.emplace_back(variable(expect(Token::Kind::kName))));
    }
    is_tuple |= sees(",");
  } while (take(","));
  return is_tuple ? make(Kind::kTuple, std::move(targets)) : targets.front();
}

// Parses a target and declares its names in the current scope.
const Expression* Parser::parse_parameter_target() {
  std::vector<Expression*> variables;
  const Expression* target = parse_target(variables);
  for (Expression* each : variables) names_.declare_parameter(*each);
  return target;
}

const Expression* Parser::parse_block_filters(bool starts_with_name) {
  const Expression* text = make(Kind::kBlockText);
  if (starts_with_name) text = parse_builtin(Kind::kFilter, text);
  while (take("|")) text = parse_builtin(Kind::kFilter, text);
  return text;
}

void Parser::parse_if(Statement& statement) {
  statement.kind = Statement::Kind::kIf;
  names_.enter_if();
  do {
    statement.expressions.push_back(parse_tuple(/*allows_if=*/false));
    statement.blocks.push_back(parse_block(nullptr, {"endif", "elif", "else"}));
  } while (take("elif"));
  if (take("else")) statement.blocks.push_back(parse_block(nullptr, {"endif"}));
  next();
  names_.leave_if();
}

void Parser::parse_for(Statement& statement) {
  statement.kind = Statement::Kind::kFor;
  statement.blocks.resize(3);
  const size_t target_position = position_;
  ++open_loops_;
  std::vector<Expression*> variables;
  statement.expressions = {parse_target(variables)};
  expect("in");
  statement.expressions.push_back(parse_tuple(/*allows_if=*/false));
  if (take("if")) {
    // The condition has its own scope, so the target is parsed a second time to declare its names there.
    statement.blocks[2].scope = names_.open();
    const size_t condition_position = std::exchange(position_, target_position);
    statement.expressions.push_back(parse_parameter_target());
    position_ = condition_position;
    statement.expressions.push_back(parse_expression());
    names_.close();
  }
  if (sees("recursive")) refuse_at(peek().line, "a recursive loop is not supported");
  const Scope* scope = names_.open();
  statement.loop_variable = variables.emplace_back(variable("loop"));
  for (Expression* each : variables) names_.declare_parameter(*each);
  statement.blocks[0] = parse_block(scope, {"endfor", "else"});
  names_.close();
  --open_loops_;
  if (next().text == "else") statement.blocks[1] = parse_scoped_block(names_.open(), "endfor");
}

void Parser::parse_set(Statement& statement) {
  std::vector<Expression*> variables;
  statement.expressions = {parse_target(variables, /*allows_attribute=*/true)};
  if (take("=")) {
    statement.kind = Statement::Kind::kSet;
    statement.expressions.push_back(parse_tuple());
  } else {
    statement.kind = Statement::Kind::kSetBlock;
    const Scope* scope = names_.open();
    statement.expressions.push_back(parse_block_filters(/*starts_with_name=*/false));
    statement.blocks = {parse_scoped_block(scope, "endset")};
  }
  for (Expression* each : variables) names_.assign(*each);
}

void Parser::parse_with(Statement& statement) {
  statement.kind = Statement::Kind::kWith;
  std::vector<Expression*> variables;
  while (peek().kind != Token::Kind::kTagEnd) {
    if (!statement.expressions.empty()) expect(",");
    statement.expressions.push_back(parse_target(variables));
    expect("=");
    statement.expressions.push_back(parse_expression());
  }
  const Scope* scope = names_.open();
  for (Expression* each : variables) names_.declare_parameter(*each);
  statement.blocks = {parse_scoped_block(scope, "endwith")};
}

}  // namespace strain::jinja
