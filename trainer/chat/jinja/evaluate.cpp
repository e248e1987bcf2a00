// The part of the Interpreter that evaluates expressions.
#include <utility>

#include "runtime/error.h"
#include "trainer/chat/jinja/access.h"
#include "trainer/chat/jinja/arithmetic.h"
#include "trainer/chat/jinja/compare.h"
#include "trainer/chat/jinja/interpreter.h"
#include "trainer/chat/jinja/iteration.h"
#include "trainer/chat/jinja/printing.h"
#include "trainer/io/unicode.h"

namespace strain::jinja {
namespace {

void add_named(Arguments& arguments, const Value& name, Value value) {
  if (find_entry(arguments.by_name, Value::borrow(name.text())) != nullptr)
    throw Error("the argument {} is given twice", in_quotes(name.text()));
  arguments.by_name.push_back(name);
  arguments.by_name.push_back(std::move(value));
}

bool is_plain_text(const Value& value) { return value.is(Type::kText) && !value.is_markup(); }

}  // namespace

Value& Interpreter::slot(Slot place) {
  Frame* frame = frame_.get();
  for (int i = 0; i < place.frames_up; ++i) frame = frame->enclosing.get();
  return frame->slots[place.index];
}

Value Interpreter::evaluate(const Expression& expression) {
  using Kind = Expression::Kind;
  const Budget::RecursionGuard guard;
  line_ = expression.line;
  const auto operand = [&](size_t index) { return evaluate(*expression.operands[index]); };
  switch (expression.kind) {
    case Kind::kConstant:
      return expression.value;
    case Kind::kVariable: {
      const Value& value = slot(expression.slot);
      return value.is(Type::kUndefined) ? Value::missing(expression.value) : value;
    }
    case Kind::kList:
    case Kind::kTuple:
    case Kind::kDict:
      return evaluate_container(expression);
    case Kind::kAttribute:
      return get_attribute(operand(0), expression.value);
    case Kind::kSlice:
      return evaluate_slice(expression);
    case Kind::kOperator:
      return evaluate_operator(expression);
    case Kind::kSum:
      return evaluate_sum(expression);
    case Kind::kConcat:
      return evaluate_concat(expression);
    case Kind::kComparison:
      return evaluate_comparison(expression);
    case Kind::kNot:
      return !operand(0).is_true();
    case Kind::kAnd:
    case Kind::kOr: {
      Value left = operand(0);
      if (left.is_true() == (expression.kind == Kind::kOr)) return left;
      return operand(1);
    }
    case Kind::kConditional:
      return operand(operand(1).is_true() ? 0 : 2);
    case Kind::kCall:
      return evaluate_call(expression);
    case Kind::kFilter:
    case Kind::kTest:
      return evaluate_builtin(expression);
    case Kind::kBlockText:
      return std::exchange(block_text_, {});
    case Kind::kNamedArgument:
    case Kind::kListArguments:
    case Kind::kDictArguments:
      break;
  }
  return operand(0);
}

Value Interpreter::evaluate_container(const Expression& container) {
  Items items;
  items.reserve(container.operands.size());
  for (const Expression* item : container.operands) items.push_back(evaluate(*item));
  if (container.kind != Expression::Kind::kDict)
    return {std::move(items), container.kind == Expression::Kind::kList ? Type::kList : Type::kTuple};
  Items entries;
  for (size_t i = 0; i < items.size(); i += 2) set_entry(entries, items[i], std::move(items[i + 1]));
  return {std::move(entries), Type::kDict};
}

Value Interpreter::evaluate_slice(const Expression& slice) {
  std::array<Value, 4> parts;
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = evaluate(*slice.operands[i]);
  return get_slice(parts[0], parts[1], parts[2], parts[3]);
}

Value Interpreter::evaluate_operator(const Expression& operation) {
  const Value left = evaluate(*operation.operands[0]);
  return operation.operators[0](left, evaluate(*operation.operands[1]));
}

// Templates mostly use "+" on strings. Those are appended to one buffer, to avoid a copy for each partial
// sum.
Value Interpreter::evaluate_sum(const Expression& sum) {
  auto term = sum.operands.begin();
  Value result = evaluate(**term++);
  if (is_plain_text(result)) {
    TextBuilder text;
    text.append_string(result);
    while (term != sum.operands.end() && is_plain_text(result = evaluate(**term++)))
      text.append_string(result);
    result = is_plain_text(result) ? text.take() : add(text.take(), result);
  }
  while (term != sum.operands.end()) result = add(result, evaluate(**term++));
  return result;
}

Value Interpreter::evaluate_concat(const Expression& concat) {
  TextBuilder text;
  for (const Expression* part : concat.operands) text.append_string(to_text(evaluate(*part)));
  return text.take();
}

Value Interpreter::evaluate_comparison(const Expression& chain) {
  Value left = evaluate(*chain.operands[0]);
  for (size_t i = 0; i < chain.operators.size(); ++i) {
    Value right = evaluate(*chain.operands[i + 1]);
    if (!chain.operators[i](left, right).is_true()) return false;
    left = std::move(right);
  }
  return true;
}

Value Interpreter::evaluate_builtin(const Expression& use) {
  const Value subject = evaluate(*use.operands[0]);
  Arguments arguments = evaluate_arguments(use);
  if (use.builtin != nullptr) return use.builtin->apply(subject, arguments);
  const auto find = use.kind == Expression::Kind::kFilter ? filter_named : test_named;
  return find(use.value.text()).apply(subject, arguments);
}

Value Interpreter::evaluate_call(const Expression& invocation, const Macro* caller) {
  const Expression& callee = *invocation.operands[0];
  const bool is_attribute = callee.kind == Expression::Kind::kAttribute;
  Value subject = evaluate(is_attribute ? *callee.operands[0] : callee);
  // A method that is called immediately does not need to be wrapped in a function value.
  const Builtin* method = is_attribute ? find_method(subject, callee.value.text()) : nullptr;
  if (is_attribute && method == nullptr) subject = get_attribute(subject, callee.value);
  Arguments arguments = evaluate_arguments(invocation);
  if (caller != nullptr) add_named(arguments, "caller", define(*caller));
  return method != nullptr ? method->apply(subject, arguments) : call(subject, arguments);
}

Arguments Interpreter::evaluate_arguments(const Expression& invocation) {
  Arguments arguments;
  for (const Expression* argument : std::span(invocation.operands).subspan(1)) {
    Value value = evaluate(*argument);
    if (argument->kind == Expression::Kind::kNamedArgument) {
      add_named(arguments, argument->value, std::move(value));
    } else if (argument->kind == Expression::Kind::kListArguments) {
      for (Value& item : items_of(value)) arguments.by_position.push_back(std::move(item));
    } else if (argument->kind == Expression::Kind::kDictArguments) {
      for (const Value& pair : pairs_of(value)) add_named(arguments, pair.items()[0], pair.items()[1]);
    } else {
      arguments.by_position.push_back(std::move(value));
    }
  }
  line_ = invocation.line;
  return arguments;
}

}  // namespace strain::jinja
