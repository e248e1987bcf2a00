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

std::string hexadecimal(std::string_view bytes);

// In hexadecimal.
std::string sha256(std::string_view bytes);

// In bytes.
std::string hmac_sha256(std::string_view key, std::string_view message);

// What the hub calls a file's contents: Git's SHA-1, or the SHA-256 of a file in LFS, by the count of digits.
std::string hash_of_file(const std::filesystem::path& path, size_t digits);

}  // namespace strain::hub
