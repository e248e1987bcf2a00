#pragma once

#include <filesystem>
#include <string_view>

namespace strain {

// Creates or replaces a log with these contents, and creates its folder if needed.
void start_log(const std::filesystem::path& file, std::string_view bytes);

// Other processes can read the bytes as soon as this returns. A crash may leave only some of them written.
void append_to_log(const std::filesystem::path& file, std::string_view bytes);

// Returns a log's contents, with no limit on their size. The result is empty if the file does not exist.
std::string read_log(const std::filesystem::path& file);

}  // namespace strain
