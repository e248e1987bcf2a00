// The part of the Interpreter that defines and calls macros.
#include <algorithm>
#include <utility>

#include "runtime/error.h"
#include "trainer/chat/jinja/interpreter.h"
#include "trainer/io/unicode.h"

namespace strain::jinja {

// The frame owns the macro, so the macro holds only a weak pointer to the frame, to avoid a reference cycle.
Value Interpreter::define(const Macro& macro) {
  return make_function([this, &macro, enclosing = std::weak_ptr(frame_)](Arguments& arguments) {
    if (enclosing.expired())
      refuse_unsupported("calling a macro after the macro that defined it has returned");
    return call_macro(macro, enclosing.lock(), arguments);
  });
}

Value Interpreter::call_macro(const Macro& macro, std::shared_ptr<Frame> enclosing, Arguments& arguments) {
  const Budget::RecursionGuard guard;
  const int calling_line = line_;
  auto calling_frame = std::exchange(
      frame_, make_counted<Frame>(Frame{Items(macro.body.scope->frame_slots), std::move(enclosing)}));
  enter(*macro.body.scope);
  bind_parameters(macro, arguments);
  TextBuilder out;
  execute(macro.body, out);
  frame_ = std::move(calling_frame);
  line_ = calling_line;
  return out.take();
}

// A parameter with no argument and no default is undefined.
void Interpreter::bind_parameters(const Macro& macro, Arguments& arguments) {
  const size_t count = macro.parameters.size(), given = arguments.by_position.size();
  CountedVector<size_t> defaulted;
  for (size_t i = 0; i < count; ++i) {
    const Expression& parameter = *macro.parameters[i];
    if (auto value = i < given ? std::optional(arguments.by_position[i])
                               : arguments.take_named(parameter.value.text())) {
      assign(parameter, std::move(*value));
    } else if (macro.defaults[i] != nullptr) {
      defaulted.push_back(i);
    }
  }
  if (macro.caller != nullptr) assign(*macro.caller, arguments.take_named("caller").value_or(Value()));
  if (macro.extra_by_name != nullptr) {
    assign(*macro.extra_by_name, {std::move(arguments.by_name), Type::kDict});
  } else if (!arguments.by_name.empty()) {
    throw Error("the macro \"{}\" does not take the argument {}", macro.name,
                in_quotes(arguments.by_name[0].text()));
  }
  if (macro.extra_by_position != nullptr) {
    assign(*macro.extra_by_position,
           Value(std::move(arguments.by_position), Type::kTuple).part(std::min(count, given)));
  } else if (given > count) {
    throw Error("the macro \"{}\" takes at most {} arguments, and was given {}", macro.name, count, given);
  }
  for (const size_t i : defaulted) assign(*macro.parameters[i], evaluate(*macro.defaults[i]));
}

}  // namespace strain::jinja
