// Gives all of strain's parsers one signature, for the fuzzer and its tests.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace strain::test {

// Makes the named reader parse `input` and use the result. Returns the error message if the reader refuses
// the input. Any exception that escapes is a bug.
//
// If a reader takes files, `input` holds them as head(1) prints several files: each follows a line "==> name
// <==".
std::optional<std::string> refusal_of(std::string_view reader, std::string_view input);

}  // namespace strain::test
