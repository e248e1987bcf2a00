// The layout of a token file, in the machine's byte order:
//   kTokenMagic | each example's source, target, labels, lengths and values, as 32-bit words | a TokenEntry
//   for each example | the notes, a line each | where the longest examples came from, a line each | the
//   footer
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

// Raise this version whenever the layout changes. It is also part of each file's key.
inline constexpr std::string_view kTokenMagic = "strain tokens 4\n";

// Files of format 1 got their permissions from the umask, however private their sources were.
inline constexpr std::string_view kFirstTokenMagic = "strain tokens 1\n";

// The index entry of one example. Both checksums are verified at every read, since a file can be damaged
// while a run uses it.
struct TokenEntry {
  int64_t offset_bytes;
  int32_t source, target, labels, lengths;  // the number of words of each kind
  // Earlier formats have one int64 here. Without values, these two have its bytes, and so its fingerprint.
  int32_t label_candidates, values;
  uint32_t words_check;  // the checksum of the example's words
  uint32_t entry_check;  // the checksum of all the fields above

  // Returns the bytes that count towards the file's fingerprint.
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
  int64_t packed_examples = 0;  // the examples that hold several sequences
  // This is the digest of kFirstTokenMagic, the examples' words, and the entries without their
  // checksums. Checkpoints record it, so every version of strain must compute the same one for the same
  // examples.
  Hex fingerprint{};
  Hex serial{};    // random, to tell this file from another with the same examples
  Hex checksum{};  // the digest of all the bytes before it

  // Returns the seed of an example's checksums. It makes them fail for data from another index or another
  // file.
  uint64_t seed_of(int64_t record) const { return short_digest(std::as_bytes(std::span(serial)), record); }
};

// A note for the user. It holds no file name, since the files may have moved by the time it is read again.
struct DataNote {
  // This value of `file` marks the note that lists the columns that nothing has read.
  static constexpr int64_t kUnreadColumns = -2;

  std::string text;
  int64_t file = -1;  // the index of the data file that it refers to, or -1
};

// This character starts a line that says where an example came from, as in "@EXAMPLE FILE line 7".
inline constexpr char kPlaceMark = '@';

}  // namespace strain
