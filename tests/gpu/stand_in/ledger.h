// Keeps totals of what a process has asked the GPU to do. At exit they are appended, as a line of JSON, to
// the file that DRY_CUDA_TOTALS names.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

namespace stand_in {

using Totals = std::map<std::string, size_t, std::less<>>;

void count(std::string_view total, size_t amount = 1);

Totals totals();
std::string json_line(const Totals& totals);

}  // namespace stand_in
