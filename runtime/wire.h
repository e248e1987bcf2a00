// Converts values to and from the bytes that ranks exchange. All ranks run the same build, so the bytes of a
// plain struct mean the same to each.
#pragma once

#include <ranges>
#include <string_view>
#include <type_traits>

namespace strain {

// Returns a view of the bytes of `value`.
template <class Value>
std::string_view to_wire(const Value& value) {
  if constexpr (std::ranges::contiguous_range<Value>) {
    static_assert(std::is_trivially_copyable_v<std::ranges::range_value_t<Value>>);
    return {reinterpret_cast<const char*>(value.data()), value.size() * sizeof *value.data()};
  } else {
    static_assert(std::is_trivially_copyable_v<Value> && !std::is_pointer_v<Value>);
    return {reinterpret_cast<const char*>(&value), sizeof value};
  }
}

template <class Value>
Value from_wire(std::string_view bytes) {
  static_assert(!std::ranges::borrowed_range<Value>, "a span or a string_view cannot own what it receives");
  Value value{};
  if constexpr (std::is_trivially_copyable_v<Value>) {
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  } else {
    value.resize(bytes.size() / sizeof *value.data());
    bytes.copy(reinterpret_cast<char*>(value.data()), value.size() * sizeof *value.data());
  }
  return value;
}

}  // namespace strain
