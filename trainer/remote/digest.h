// Computes the SHA hashes by which the hub and S3 name and check files. All results are hexadecimal.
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

std::string sha256(std::string_view bytes);

std::string sha256_of_file(const std::filesystem::path& path);

// Returns Git's object id for the file, which also hashes its size. `digits` selects SHA-1 or SHA-256.
std::string git_hash_of_file(const std::filesystem::path& path, size_t digits);

}  // namespace strain::remote
