// A token file, in the machine's byte order:
//   kTokenMagic | each example's source, target, labels and lengths, as int32 | an entry for each example |
//   the notes, a line each | the footer
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "trainer/data/dataset.h"
#include "trainer/io/digest.h"

namespace strain {

// The version is part of a file's key too. Raise it with any change to the layout, or to the examples that
// some input gives.
inline constexpr std::string_view kTokenMagic = "strain tokens 1\n";

struct TokenEntry {
  int64_t offset_bytes;
  int32_t source, target, labels, lengths;  // how many of each
  int64_t label_candidates;
};

struct TokenFooter {
  using Hex = std::array<char, Digest::kDigits>;

  int64_t examples = 0;
  int64_t entries_offset_bytes = 0;
  Extent total, longest;
  Hex fingerprint{};  // of all before the notes
  Hex serial{};       // random, so that it tells this file from another of the same contents
  Hex checksum{};     // of all before it
};

// For the user. It names no file, since files may have moved by the time it is read again.
struct DataNote {
  std::string text;
  int64_t file = -1;  // the index of the one that it points into, if any
};

}  // namespace strain
