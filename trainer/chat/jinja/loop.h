#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "trainer/chat/jinja/iteration.h"

namespace strain::jinja {

// The "loop" variable inside a for block. As in Jinja, it reads ahead only when an attribute such as
// loop.last requires it, because the loop's condition may depend on what the body does.
class Loop : public Object {
 public:
  explicit Loop(const Value& source) : state_(State{source, Cursor(source)}) {}

  // Moves to the next item and returns it.
  std::optional<Value> advance();

  // Releases all values. This is needed because a template can keep the variable in a namespace after the
  // loop.
  void end() { state_.reset(); }

  // Returns an attribute such as loop.index, or nullopt for an unknown name. `self` must hold a Loop.
  static std::optional<Value> attribute(const Value& self, std::string_view name);

 private:
  struct State {
    // Reads ahead until `items` includes `position`. Returns false if the source ends first.
    bool reach(int64_t position);
    int64_t length();

    Value source;
    Cursor cursor;
    Items items;  // the items read so far
    int64_t index = -1;
    std::optional<Value> last_changed;
  };

  static State& state_of(const Value& self);

  std::optional<State> state_;
};

}  // namespace strain::jinja
