// GPT-2's byte-level alphabet, which represents every byte as a visible character. A byte that is printable
// in Latin-1 stands for itself, and the others are given the code points from 256 upwards.
#pragma once

#include <array>
#include <cstdint>

namespace strain::text {

inline constexpr auto kCharacterOfByte = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool is_printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = is_printable ? byte : spare++;
  }
  return characters;
}();

// The inverse table. It holds -1 for a character that does not stand for a byte.
inline constexpr auto kByteOfCharacter = [] {
  std::array<int16_t, kCharacterOfByte[0xAD] + 1> bytes{};
  bytes.fill(-1);
  for (int16_t byte = 0; byte < 256; ++byte) bytes[kCharacterOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace strain::text
