// Parses the tags whose body Jinja turns into a function: macro, call and generation.
#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "trainer/chat/jinja/parser.h"

namespace strain::jinja {

void Parser::parse_macro(Statement& statement) {
  Macro& macro = program_.macros.emplace_back(Macro{.name = expect(Token::Kind::kName)});
  Expression* name = variable(macro.name);
  names_.assign(*name);
  statement.kind = Statement::Kind::kMacro;
  statement.expressions = {name};
  statement.macro = &macro;
  macro.body.scope = names_.open(/*has_frame=*/true);
  parse_signature(macro);
  parse_macro_body(macro, "endmacro");
}

void Parser::parse_call(Statement& statement) {
  Macro& caller = program_.macros.emplace_back(Macro{.name = "caller"});
  statement.kind = Statement::Kind::kCall;
  statement.macro = &caller;
  caller.body.scope = names_.open(/*has_frame=*/true);
  if (sees("(")) parse_signature(caller);
  // The call expression appears between the caller's parameters and its body, but belongs to the enclosing
  // scope.
  names_.close();
  statement.expressions = {parse_expression()};
  if (statement.expressions[0]->kind != Kind::kCall)
    refuse_at(statement.line, "the tag \"call\" needs a call");
  names_.reopen(caller.body.scope);
  parse_macro_body(caller, "endcall");
}

void Parser::parse_generation(Statement& statement) {
  program_.has_generation_blocks = true;
  statement.kind = Statement::Kind::kGeneration;
  const int outer_loops = std::exchange(open_loops_, 0);
  statement.blocks = {parse_scoped_block(names_.open(), "endgeneration")};
  open_loops_ = outer_loops;
}

void Parser::parse_signature(Macro& macro) {
  expect("(");
  std::set<std::string_view> seen;
  while (!take(")")) {
    if (!macro.parameters.empty()) expect(",");
    if (!seen.insert(peek().text).second) refuse_token();
    Expression* parameter = variable(expect(Token::Kind::kName));
    names_.declare_parameter(*parameter);
    const bool needs_default = !macro.defaults.empty() && macro.defaults.back() != nullptr;
    if (needs_default && !sees("="))
      refuse_at(peek().line, "a parameter without a default follows one with a default");
    macro.parameters.push_back(parameter);
    macro.defaults.push_back(take("=") ? parse_expression() : nullptr);
  }
}

// A macro accepts a caller or extra arguments only if its body reads "caller", "varargs" or "kwargs".
void Parser::parse_macro_body(Macro& macro, std::string_view end) {
  const std::array special{std::pair{"caller", &macro.caller}, std::pair{"varargs", &macro.extra_by_position},
                           std::pair{"kwargs", &macro.extra_by_name}};
  std::array<int, special.size()> reads_before{};
  for (size_t i = 0; i < special.size(); ++i) reads_before[i] = reads_[special[i].first];
  const int outer_loops = std::exchange(open_loops_, 0);
  macro.body = parse_block(macro.body.scope, {end});
  next();
  open_loops_ = outer_loops;
  for (size_t i = 0; i < special.size(); ++i) {
    const std::string_view name = special[i].first;
    const auto has_name = [&](const Expression* parameter) { return parameter->value.text() == name; };
    if (reads_[name] == reads_before[i] || std::ranges::any_of(macro.parameters, has_name)) continue;
    Expression* holder = variable(name);
    names_.declare_parameter(*holder);
    *special[i].second = holder;
  }
  names_.close();
}

}  // namespace strain::jinja
