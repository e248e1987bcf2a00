#include "trainer/checkpoint/checksums.h"

#include <zlib.h>

#include <algorithm>

#include "trainer/io/input_file.h"

namespace strain {
namespace {

constexpr int64_t kReadBytes = 1 << 20;

uint32_t extend(uint32_t sum, std::span<const std::byte> bytes) {
  return crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

void check_chunk(const std::filesystem::path& checkpoint, const StoredFile& stored, int64_t chunk) {
  const InputFile file(checkpoint / stored.name, "a file of the checkpoint");
  if (file.size_bytes() != stored.bytes)
    throw Error("{}: it has {} bytes, but was saved with {}.", file.path().string(), file.size_bytes(),
                stored.bytes);
  const int64_t begin = chunk * kChunkBytes, end = std::min(begin + kChunkBytes, stored.bytes);
  std::vector<std::byte> buffer;
  uint32_t sum = 0;
  for (int64_t offset = begin; offset < end; offset += kReadBytes) {
    buffer.resize(std::min(kReadBytes, end - offset));
    file.read_at(offset, buffer);
    sum = extend(sum, buffer);
  }
  if (sum != stored.checksums[chunk])
    throw Error("{}: bytes {} to {} do not match their checksum.", file.path().string(), begin, end);
}

}  // namespace

uint32_t checksum(std::span<const std::byte> bytes) { return extend(0, bytes); }

std::vector<Piece> pieces_of(int64_t offset, std::span<const std::byte> bytes) {
  std::vector<Piece> pieces;
  while (!bytes.empty()) {
    const int64_t length = std::min(std::ssize(bytes), kChunkBytes - offset % kChunkBytes);
    pieces.push_back({offset, length, checksum(bytes.first(length))});
    bytes = bytes.subspan(length);
    offset += length;
  }
  return pieces;
}

StoredFile join_pieces(std::string name, int64_t bytes, std::vector<Piece> pieces) {
  StoredFile file{std::move(name), bytes};
  std::ranges::sort(pieces, {}, &Piece::offset);
  int64_t covered = 0;
  for (const Piece& piece : pieces) {
    if (piece.offset != covered) throw Error("{}: byte {} was not written exactly once.", file.name, covered);
    if (covered % kChunkBytes == 0) file.checksums.push_back(0);
    file.checksums.back() = crc32_combine(file.checksums.back(), piece.checksum, piece.bytes);
    covered += piece.bytes;
  }
  if (covered != bytes) throw Error("{}: {} of its {} bytes were written.", file.name, covered, bytes);
  return file;
}

std::optional<std::string> find_damage(const std::filesystem::path& checkpoint,
                                       std::span<const StoredFile> files, int part, int parts) {
  int64_t chunk_index = 0;
  try {
    for (const StoredFile& file : files) {
      for (int64_t chunk = 0; chunk < std::ssize(file.checksums); ++chunk) {
        if (chunk_index++ % parts == part) check_chunk(checkpoint, file, chunk);
      }
    }
  } catch (const Error& damage) {
    return damage.what();
  }
  return std::nullopt;
}

}  // namespace strain
