#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace strain {

// Calls `take` with each line of standard input as soon as the line arrives. It passes the line's number,
// counted from 1, and its UTF-8 text without a byte-order mark or line ending. Throws if a line is not text
// or is longer than kMaxTextBytes.
void for_each_input_line(const std::function<void(int64_t number, std::string_view line)>& take);

}  // namespace strain
