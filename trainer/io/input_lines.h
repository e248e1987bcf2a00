#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace strain {

// Calls `take` with each line of standard input as soon as it arrives: its number from 1, and its UTF-8 text
// without a byte-order mark or line ending. A line may have kMaxTextBytes.
void for_each_input_line(const std::function<void(int64_t number, std::string_view line)>& take);

}  // namespace strain
