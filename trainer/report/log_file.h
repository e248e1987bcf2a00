#pragma once

#include <filesystem>
#include <string_view>

namespace strain {

// Puts a log that holds just these bytes in the place of any other, making its folder if need be.
void start_log(const std::filesystem::path& file, std::string_view bytes);

// Others can read the bytes at once. A crash may leave part of them.
void append_to_log(const std::filesystem::path& file, std::string_view bytes);

// The bytes of a log, of any size; none if there is no such file.
std::string read_log(const std::filesystem::path& file);

}  // namespace strain
