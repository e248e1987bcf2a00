#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "trainer/io/input_file.h"

namespace strain {

// Computes the 128-bit XXH3 hash of a stream of bytes. The hash tells contents apart and detects damage, but
// does not resist forgery.
class Digest {
 public:
  static constexpr size_t kDigits = 32;

  Digest();
  ~Digest();

  void add(std::span<const std::byte> bytes);

  // Adds the text together with its length, so that different lists of fields never give the same bytes.
  void add_field(std::string_view text);

  // Adds the first `count_bytes` bytes of the file.
  void add_file(const InputFile& file, int64_t count_bytes);

  // Returns the hash of everything added so far, as kDigits hexadecimal digits.
  std::string hex() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Returns 32 bits of XXH3, which is enough to detect damage in a small piece of a file.
uint32_t short_digest(std::span<const std::byte> bytes, uint64_t seed);

}  // namespace strain
