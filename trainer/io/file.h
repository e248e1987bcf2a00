#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace strain {

// The most that is read into memory in one piece: a whole file, or one record of a data file.
constexpr int64_t kMaxTextBytes = 64 << 20;

// A whole text file as UTF-8, without a byte-order mark. `role` says in errors what the file is for:
// "the DeepSpeed configuration".
std::string read_text(const std::filesystem::path& file, std::string_view role);

// A whole binary file.
std::string read_bytes(const std::filesystem::path& file, std::string_view role);

// Replaces `file` atomically and durably.
void write_file(const std::filesystem::path& file, std::string_view bytes);

// TMPDIR, or else /tmp. Unlike fs::temp_directory_path, it need not exist: its user says what it was wanted
// for.
std::filesystem::path temporary_folder();

}  // namespace strain
