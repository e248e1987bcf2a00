// The part of the Interpreter that executes statements.
#include <utility>

#include "trainer/chat/jinja/access.h"
#include "trainer/chat/jinja/interpreter.h"
#include "trainer/chat/jinja/loop.h"
#include "trainer/chat/jinja/printing.h"

namespace strain::jinja {

Value Interpreter::run(const Program& program) {
  frame_ = make_counted<Frame>(Frame{Items(program.body.scope->frame_slots), nullptr});
  enter(*program.body.scope);
  TextBuilder out;
  execute(program.body, out);
  return out.take();
}

void Interpreter::enter(const Scope& scope) {
  using Start = Scope::Variable::Start;
  Budget::charge_steps(scope.variables.size());
  for (const Scope::Variable& variable : scope.variables) {
    frame_->slots[variable.slot] = variable.start == Start::kInput   ? inputs_[variable.input]
                                   : variable.start == Start::kOuter ? slot(variable.outer)
                                                                     : Value();
  }
}

void Interpreter::assign(const Expression& target, Value value) {
  if (target.kind == Expression::Kind::kVariable) {
    slot(target.slot) = std::move(value);
  } else if (target.kind == Expression::Kind::kTuple) {
    Items items = unpack(value, target.operands.size());
    for (size_t i = 0; i < items.size(); ++i) assign(*target.operands[i], std::move(items[i]));
  } else {
    const Value holder = evaluate(*target.operands[0]);
    if (!holder.is(Type::kNamespace)) holder.refuse("a namespace to assign to");
    static_cast<Namespace&>(holder.object()).set(target.value, std::move(value));
  }
}

// The caller must already have entered the block's scope.
Interpreter::Flow Interpreter::execute(const Block& block, TextBuilder& out) {
  const Budget::RecursionGuard guard;
  for (const Statement* statement : block.statements) {
    if (const Flow flow = execute(*statement, out); flow != Flow::kNext) return flow;
  }
  return Flow::kNext;
}

Interpreter::Flow Interpreter::execute(const Statement& statement, TextBuilder& out) {
  using Kind = Statement::Kind;
  line_ = statement.line;
  const auto& expressions = statement.expressions;
  switch (statement.kind) {
    case Kind::kOutput:
      out.append_string(to_text(evaluate(*expressions[0])));
      break;
    case Kind::kSet:
      assign(*expressions[0], evaluate(*expressions[1]));
      break;
    case Kind::kMacro:
      assign(*expressions[0], define(*statement.macro));
      break;
    case Kind::kCall:
      out.append_string(evaluate_call(*expressions[0], statement.macro));
      break;
    case Kind::kIf:
      return execute_if(statement, out);
    case Kind::kFor:
      return execute_for(statement, out);
    case Kind::kWith:
      return execute_with(statement, out);
    case Kind::kSetBlock:
    case Kind::kFilter:
    case Kind::kGeneration:
      return execute_captured(statement, out);
    case Kind::kBreak:
      return Flow::kBreak;
    case Kind::kContinue:
      return Flow::kContinue;
  }
  return Flow::kNext;
}

Interpreter::Flow Interpreter::execute_if(const Statement& statement, TextBuilder& out) {
  size_t branch = 0;
  while (branch < statement.expressions.size() && !evaluate(*statement.expressions[branch]).is_true())
    ++branch;
  return branch < statement.blocks.size() ? execute(statement.blocks[branch], out) : Flow::kNext;
}

// Returns the items to loop over, leaving out those that fail the loop's "if" condition.
Value Interpreter::loop_source(const Statement& statement) {
  Value source = evaluate(*statement.expressions[1]);
  if (statement.blocks[2].scope == nullptr) return source;
  return make_generator(
      [this, &statement, frame = frame_, cursor = Cursor(source)]() mutable {
        // A macro that reads loop.last runs this code while its own frame is current, so switch to the
        // loop's.
        auto reader = std::exchange(frame_, frame);
        std::optional<Value> item;
        while ((item = cursor.next())) {
          enter(*statement.blocks[2].scope);
          assign(*statement.expressions[2], *item);
          if (evaluate(*statement.expressions[3]).is_true()) break;
        }
        frame_ = std::move(reader);
        return item;
      },
      source.depth());
}

Interpreter::Flow Interpreter::execute_for(const Statement& statement, TextBuilder& out) {
  const Block &body = statement.blocks[0], &otherwise = statement.blocks[1];
  const auto loop = make_counted<Loop>(loop_source(statement));
  const std::unique_ptr<Loop, void (*)(Loop*)> ends_loop(loop.get(), [](Loop* ended) { ended->end(); });
  const Value loop_variable(loop, Type::kLoop);
  // Jinja runs the "else" block unless at least one iteration reached the end of the body.
  bool has_finished_iteration = false;
  while (std::optional<Value> item = loop->advance()) {
    line_ = statement.line;
    enter(*body.scope);
    assign(*statement.expressions[0], std::move(*item));
    assign(*statement.loop_variable, loop_variable);
    const Flow flow = execute(body, out);
    if (flow == Flow::kBreak) break;
    has_finished_iteration |= flow == Flow::kNext;
  }
  if (has_finished_iteration || otherwise.scope == nullptr) return Flow::kNext;
  enter(*otherwise.scope);
  return execute(otherwise, out);
}

Interpreter::Flow Interpreter::execute_with(const Statement& statement, TextBuilder& out) {
  enter(*statement.blocks[0].scope);
  for (size_t i = 0; i < statement.expressions.size(); i += 2)
    assign(*statement.expressions[i], evaluate(*statement.expressions[i + 1]));
  return execute(statement.blocks[0], out);
}

// Runs a set, filter or generation block, whose output is captured instead of being written directly.
Interpreter::Flow Interpreter::execute_captured(const Statement& statement, TextBuilder& out) {
  enter(*statement.blocks[0].scope);
  TextBuilder captured;
  if (const Flow flow = execute(statement.blocks[0], captured); flow != Flow::kNext) return flow;
  if (statement.kind == Statement::Kind::kGeneration) {
    out.append_generated(captured.take());
    return Flow::kNext;
  }
  block_text_ = captured.take();
  Value result = evaluate(*statement.expressions.back());
  if (statement.kind == Statement::Kind::kFilter) {
    out.append_string(result);
  } else {
    assign(*statement.expressions[0], std::move(result));
  }
  return Flow::kNext;
}

}  // namespace strain::jinja
