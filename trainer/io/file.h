#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace strain {

// A whole text file as UTF-8, without a byte-order mark. `role` says in errors what the file is for:
// "the DeepSpeed configuration".
std::string read_text(const std::filesystem::path& file, std::string_view role);

// Replaces `file` atomically and durably.
void write_file(const std::filesystem::path& file, std::string_view bytes);

}  // namespace strain
