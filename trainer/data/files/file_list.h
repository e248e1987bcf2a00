#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace strain {

inline constexpr size_t kMaxDataFiles = 200'000;

// Returns the files that the user named, in the order given. A name that does not exist is treated as a glob
// pattern, whose matches are sorted bytewise. A folder from `save_to_disk` stands for its Arrow files, and
// for those of `split` if it is a DatasetDict. Throws for anything that cannot be read twice, such as a pipe.
std::vector<std::filesystem::path> list_files(std::span<const std::string> names,
                                              std::string_view split = "");

}  // namespace strain
