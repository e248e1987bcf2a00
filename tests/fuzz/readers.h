// Each parser of ours, behind one signature.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace strain::test {

// Has the named reader take `input` and use the result. Returns its refusal, if it refuses. Any exception
// that comes out is a fault.
//
// Where a reader takes files, `input` holds them as head(1) prints several: each after a line "==> name <==".
std::optional<std::string> refusal_of(std::string_view reader, std::string_view input);

}  // namespace strain::test
