#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace strain {

// The limit on text that is held in memory in one piece, which is a whole file or one record of a data file.
constexpr int64_t kMaxTextBytes = 64 << 20;

// Returns a whole text file as UTF-8, without a byte-order mark. Errors use `role` to say what the file is
// for, such as "the DeepSpeed configuration".
std::string read_text(const std::filesystem::path& file, std::string_view role);

// Returns a whole binary file of at most kMaxTextBytes.
std::string read_bytes(const std::filesystem::path& file, std::string_view role);

// Replaces `file` atomically and durably.
void write_file(const std::filesystem::path& file, std::string_view bytes);

// Returns TMPDIR, or else /tmp. Unlike fs::temp_directory_path, it does not check that the folder exists, so
// that the caller's error can say what the folder was needed for.
std::filesystem::path temporary_folder();

}  // namespace strain
