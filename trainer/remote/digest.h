#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "trainer/io/hexadecimal.h"

namespace strain::remote {

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;

// Git names a commit by its SHA-1 or, in newer repositories, its SHA-256.
inline bool is_commit(std::string_view text) {
  return is_hexadecimal(text, kSha1Digits) || is_hexadecimal(text, kSha256Digits);
}

// In hexadecimal.
std::string sha256(std::string_view bytes);

std::string sha256_of_file(const std::filesystem::path& path);

// What Git calls a file's contents: a SHA-1 or a SHA-256, by the count of digits, that also covers the size.
std::string git_hash_of_file(const std::filesystem::path& path, size_t digits);

}  // namespace strain::remote
