#pragma once

#include <memory>
#include <optional>

#include "trainer/chat/jinja/program.h"
#include "trainer/chat/jinja/text_builder.h"

namespace strain::jinja {

// Runs a program once to render it.
class Interpreter {
 public:
  // `inputs` holds a value for each of the program's inputs. The interpreter keeps `line` set to the source
  // line being run, for error messages.
  Interpreter(Items inputs, int& line) : inputs_(std::move(inputs)), line_(line) {}

  Value run(const Program& program);

 private:
  // The variables of the template, or of one call of a macro.
  struct Frame {
    Items slots;
    std::shared_ptr<Frame> enclosing;  // the frame in which the macro was defined
  };

  // How a statement ended.
  enum class Flow { kNext, kBreak, kContinue };

  // These are defined in evaluate.cpp.
  Value& slot(Slot place);
  Value evaluate(const Expression& expression);
  Value evaluate_container(const Expression& container);
  Value evaluate_slice(const Expression& slice);
  Value evaluate_operator(const Expression& operation);
  Value evaluate_sum(const Expression& sum);
  Value evaluate_concat(const Expression& concat);
  Value evaluate_comparison(const Expression& chain);
  Value evaluate_builtin(const Expression& use);
  Value evaluate_call(const Expression& invocation, const Macro* caller = nullptr);
  Arguments evaluate_arguments(const Expression& invocation);

  // These are defined in execute.cpp.
  void enter(const Scope& scope);
  void assign(const Expression& target, Value value);
  Flow execute(const Block& block, TextBuilder& out);
  Flow execute(const Statement& statement, TextBuilder& out);
  Flow execute_if(const Statement& statement, TextBuilder& out);
  Flow execute_for(const Statement& statement, TextBuilder& out);
  Flow execute_with(const Statement& statement, TextBuilder& out);
  Flow execute_captured(const Statement& statement, TextBuilder& out);
  Value loop_source(const Statement& statement);

  // These are defined in macros.cpp.
  Value define(const Macro& macro);
  Value call_macro(const Macro& macro, std::shared_ptr<Frame> enclosing, Arguments& arguments);
  void bind_parameters(const Macro& macro, Arguments& arguments);

  Items inputs_;
  int& line_;
  std::shared_ptr<Frame> frame_;
  Value block_text_;  // the value of Expression::Kind::kBlockText
};

}  // namespace strain::jinja
