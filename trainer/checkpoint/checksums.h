// CRC-32, as zlib has it. The checksums of two neighbouring ranges give that of both, so ranks that each
// wrote a part of a chunk need not read it again.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "trainer/checkpoint/manifest.h"

namespace strain {

uint32_t checksum(std::span<const std::byte> bytes);
inline uint32_t checksum(std::string_view text) { return checksum(std::as_bytes(std::span(text))); }

inline int64_t chunk_count(int64_t bytes) { return bytes / kChunkBytes + (bytes % kChunkBytes > 0 ? 1 : 0); }

// A range within one chunk of a file.
struct Piece {
  int64_t offset = 0;
  int64_t bytes = 0;
  uint32_t checksum = 0;
};

// Cuts what lies at `offset` in a file where its chunks end.
std::vector<Piece> pieces_of(int64_t offset, std::span<const std::byte> bytes);

// Throws unless the pieces, in any order, make up exactly `bytes`.
StoredFile join_pieces(std::string name, int64_t bytes, std::vector<Piece> pieces);

// Reads the files, and says what is wrong with the first that is not as listed. Of `parts` callers that share
// the work, each gives its own `part`.
std::optional<std::string> find_damage(const std::filesystem::path& checkpoint,
                                       std::span<const StoredFile> files, int part = 0, int parts = 1);

}  // namespace strain
