// ExactJson keeps what Python's json module keeps. It is for data that will be turned into text again for a
// model, as a chat template does with tool calls.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace strain {

// An object keeps the order of its keys. An integer beyond 64 bits is stored as a binary value that holds its
// sign and digits. That is unambiguous, because JSON text cannot otherwise produce a binary value.
using ExactJson = nlohmann::ordered_json;

inline ExactJson long_integer(std::string_view digits) {
  return ExactJson::binary({digits.begin(), digits.end()});
}

// Returns the digits of a value from long_integer(), or nothing for any other value.
inline std::optional<std::string> long_integer_digits(const ExactJson& value) {
  if (!value.is_binary()) return std::nullopt;
  return std::string(value.get_binary().begin(), value.get_binary().end());
}

// Parses JSON from a string. Returns nothing if it is invalid, repeats a key or nests too deeply.
std::optional<ExactJson> parse_exact_json(std::string_view text);

}  // namespace strain
