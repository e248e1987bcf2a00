#pragma once

#include <initializer_list>
#include <map>
#include <string_view>
#include <vector>

#include "trainer/chat/jinja/name_resolver.h"
#include "trainer/chat/jinja/program.h"

namespace strain::jinja {

// A recursive-descent parser that builds a program's syntax tree from its tokens, following Jinja's grammar.
class Parser {
 public:
  explicit Parser(Program& program) : program_(program), names_(program) {}

  void parse();

 private:
  using Kind = Expression::Kind;
  using Operands = std::vector<const Expression*>;

  // Counts one level of nesting for as long as it exists, and throws if the source is nested too deeply.
  class NestingGuard {
   public:
    explicit NestingGuard(Parser& parser);
    NestingGuard(const NestingGuard&) = delete;
    NestingGuard& operator=(const NestingGuard&) = delete;
    ~NestingGuard() { --depth_; }

   private:
    int& depth_;
  };

  // These are defined in parser.cpp. A `word` is a name or an operator. sees() tests for it, take() also
  // consumes it if it is there, and expect() throws if it is not.
  const Token& peek(size_t ahead = 0) const;
  const Token& next();
  bool sees(std::string_view word, size_t ahead = 0) const;
  bool take(std::string_view word);
  void expect(std::string_view word);
  std::string_view expect(Token::Kind kind);
  [[noreturn]] void refuse_token() const;
  Expression* make(Kind kind, Operands operands = {}, Value value = {});
  Expression* constant(Value value) { return make(Kind::kConstant, {}, std::move(value)); }
  Expression* variable(std::string_view name) { return make(Kind::kVariable, {}, Value::borrow(name)); }
  Expression* operation(Expression::Operator function, const Expression* left, const Expression* right);

  // These are defined in parse_operators.cpp, and listed from the lowest precedence to the highest.
  const Expression* parse_tuple(bool allows_if = true);
  const Expression* parse_expression();
  const Expression* parse_or();
  const Expression* parse_and();
  const Expression* parse_not();
  const Expression* parse_comparison();
  const Expression* parse_sum();
  const Expression* parse_concat();
  const Expression* parse_product();
  const Expression* parse_power();
  const Expression* parse_unary();

  // These are defined in parse_operands.cpp.
  const Expression* parse_primary();
  const Expression* parse_name();
  const Expression* parse_items(Kind kind, std::string_view closing);
  const Expression* parse_postfix(const Expression* subject);
  const Expression* parse_subscript(const Expression* subject);
  const Expression* parse_filters(const Expression* subject);
  Expression* parse_builtin(Kind kind, const Expression* subject);
  const Expression* parse_test(const Expression* subject);
  Expression* parse_arguments(Expression* call);

  // These are defined in parse_statements.cpp.
  std::vector<const Statement*> parse_statements();
  const Statement* parse_statement();
  Block parse_block(const Scope* scope, std::initializer_list<std::string_view> ends);
  Block parse_scoped_block(const Scope* scope, std::string_view end);
  const Expression* parse_target(std::vector<Expression*>& variables, bool allows_attribute = false);
  const Expression* parse_parameter_target();
  const Expression* parse_block_filters(bool starts_with_name);
  void parse_if(Statement& statement);
  void parse_for(Statement& statement);
  void parse_set(Statement& statement);
  void parse_with(Statement& statement);

  // These are defined in parse_macros.cpp.
  void parse_macro(Statement& statement);
  void parse_call(Statement& statement);
  void parse_generation(Statement& statement);
  void parse_signature(Macro& macro);
  void parse_macro_body(Macro& macro, std::string_view end);

  Program& program_;
  NameResolver names_;
  size_t position_ = 0;
  int depth_ = 0;
  int open_loops_ = 0;                     // the enclosing loops that a "break" here could leave
  std::map<std::string_view, int> reads_;  // how often each name was read so far
  // Jinja rejects an unknown filter or test at compile time, unless it is inside an "if".
  std::vector<const Expression*> unknown_builtins_;
};

}  // namespace strain::jinja
