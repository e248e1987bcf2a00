#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace strain::hub {

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;

// Whether the text is that many lower-case hexadecimal digits. A name from a server goes into a path only if
// so.
bool is_hash(std::string_view text, size_t digits);

// Git names a commit by its SHA-1 or, in newer repositories, its SHA-256.
inline bool is_commit(std::string_view text) {
  return is_hash(text, kSha1Digits) || is_hash(text, kSha256Digits);
}

// In hexadecimal.
std::string sha256(std::string_view bytes);

std::string sha256_of_file(const std::filesystem::path& path);

// What Git calls a file's contents: a SHA-1 or a SHA-256, by the count of digits, that also covers the size.
std::string git_hash_of_file(const std::filesystem::path& path, size_t digits);

}  // namespace strain::hub
