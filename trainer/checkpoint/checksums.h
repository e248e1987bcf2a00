// CRC-32 checksums of a checkpoint's files, one for each chunk. The checksums of two adjacent ranges can be
// combined, so a chunk that several ranks wrote does not have to be read back.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "trainer/checkpoint/manifest.h"

namespace strain {

uint32_t checksum(std::span<const std::byte> bytes);
inline uint32_t checksum(std::string_view text) { return checksum(std::as_bytes(std::span(text))); }

inline int64_t chunk_count(int64_t bytes) { return bytes / kChunkBytes + (bytes % kChunkBytes > 0 ? 1 : 0); }

// A range of bytes within one chunk of a file.
struct Piece {
  int64_t offset = 0;
  int64_t bytes = 0;
  uint32_t checksum = 0;
};

// Splits `bytes`, which start at `offset` in a file, at the chunk boundaries, and checksums each piece.
std::vector<Piece> pieces_of(int64_t offset, std::span<const std::byte> bytes);

// Combines the pieces, in any order, into the file's checksums. Throws unless they cover its `bytes` exactly
// once.
StoredFile join_pieces(std::string name, int64_t bytes, std::vector<Piece> pieces);

// Reads the files, and describes the first whose size or checksum is wrong. When `parts` callers share the
// work, each passes its own `part`.
std::optional<std::string> find_damage(const std::filesystem::path& checkpoint,
                                       std::span<const StoredFile> files, int part = 0, int parts = 1);

}  // namespace strain
