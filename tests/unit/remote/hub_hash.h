#pragma once

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <string>
#include <vector>

namespace strain::test {

// Returns the hub's hash of these contents: the SHA-256 for a large file, and otherwise Git's SHA-1.
inline std::string hub_hash(std::string bytes, bool is_large) {
  const EVP_MD* kind = is_large ? EVP_sha256() : EVP_sha1();
  if (!is_large) bytes.insert(0, fmt::format("blob {}{}", bytes.size(), '\0'));
  std::vector<unsigned char> hash(EVP_MD_size(kind));
  EVP_Digest(bytes.data(), bytes.size(), hash.data(), nullptr, kind, nullptr);
  return fmt::format("{:02x}", fmt::join(hash, ""));
}

}  // namespace strain::test
