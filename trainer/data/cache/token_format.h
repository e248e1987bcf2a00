// A token file, in the machine's byte order:
//   kTokenMagic | each example's source, target, labels and lengths, as int32 | a TokenEntry for each
//   example | the notes, a line each | the places of the longest examples, a line each | the footer
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "trainer/data/dataset.h"
#include "trainer/io/digest.h"

namespace strain {

// The version is part of a file's key too. Raise it with any change to the layout.
inline constexpr std::string_view kTokenMagic = "strain tokens 3\n";

// Files of version 1 were as readable as the umask made them, whatever their sources.
inline constexpr std::string_view kFirstTokenMagic = "strain tokens 1\n";

// The two checks are verified at each read, since a file can be damaged while a run uses it.
struct TokenEntry {
  int64_t offset_bytes;
  int32_t source, target, labels, lengths;  // how many of each
  int64_t label_candidates;
  uint32_t words_check;  // of the example's int32s
  uint32_t entry_check;  // of all the fields above

  // The part that goes into a fingerprint.
  std::span<const std::byte> without_checks() const {
    return std::as_bytes(std::span(this, 1)).first(offsetof(TokenEntry, words_check));
  }

  uint32_t own_digest(uint64_t seed) const {
    return short_digest(std::as_bytes(std::span(this, 1)).first(offsetof(TokenEntry, entry_check)), seed);
  }
};

struct TokenFooter {
  using Hex = std::array<char, Digest::kDigits>;

  int64_t examples = 0;
  int64_t entries_offset_bytes = 0;
  Extent total, longest;
  int64_t packed_examples = 0;  // those of several sequences
  // Checkpoints record this, so it must stay the same for the same examples in every version. It is the
  // digest of kFirstTokenMagic, the examples' int32s, and the entries without their checks.
  Hex fingerprint{};
  Hex serial{};    // random, so that it tells this file from another of the same contents
  Hex checksum{};  // of all before it

  // The seed of an example's checks, which therefore fail in another place or in another file.
  uint64_t seed_of(int64_t record) const { return short_digest(std::as_bytes(std::span(serial)), record); }
};

// For the user. It names no file, since files may have moved by the time it is read again.
struct DataNote {
  std::string text;
  int64_t file = -1;  // the index of the one that it points into, if any
};

// Starts the line that tells where an example came from: "@EXAMPLE FILE line 7".
inline constexpr char kPlaceMark = '@';

}  // namespace strain
