// The arguments of a call, and the values that can be called.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string_view>

#include "trainer/chat/jinja/value.h"

namespace strain::jinja {

struct Parameter {
  std::string_view name;
  std::optional<Value> fallback;  // the default value, or nullopt if the argument is required
};

struct Arguments {
  Items by_position;
  Items by_name;  // alternating names and values, as in a dict

  // Binds the arguments to the parameters as Python would, and returns each parameter's value.
  template <size_t N>
  std::array<Value, N> bind(const Parameter (&parameters)[N]) const {
    std::array<Value, N> values;
    bind_into(parameters, values);
    return values;
  }

  // Works like bind() but rejects keyword arguments, as most of Python's built-in methods do.
  template <size_t N>
  std::array<Value, N> bind_by_position(const Parameter (&parameters)[N]) const {
    expect_no_names();
    return bind(parameters);
  }

  void expect_none() const { bind_into({}, {}); }
  void expect_no_names() const;

  // These remove an argument and return it.
  Value take_first(std::string_view name);
  std::optional<Value> take_named(std::string_view name);

  int depth() const;

 private:
  void bind_into(std::span<const Parameter> parameters, std::span<Value> values) const;
};

// `held_depth` is the greatest depth of the values that `body` captures.
Value make_function(std::function<Value(Arguments&)> body, int held_depth = 0);

Value call(const Value& function, Arguments& arguments);

}  // namespace strain::jinja
