#include "trainer/data/cache/token_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <sstream>

#include "runtime/error.h"
#include "trainer/io/file.h"

namespace strain {
namespace {

constexpr int64_t kEntryBytes = sizeof(TokenEntry);
constexpr int64_t kFooterBytes = sizeof(TokenFooter);
constexpr const char* kRebuildRemedy = "Run again, which rebuilds it.";

}  // namespace

TokenFile::TokenFile(const std::filesystem::path& path) : file_(path, "the token cache") {
  // Read-ahead would fetch megabytes from a shared file system for each read of a few kilobytes.
  posix_fadvise(file_.descriptor(), 0, 0, POSIX_FADV_RANDOM);
  const int64_t footer_offset = file_.size_bytes() - kFooterBytes;
  require(footer_offset >= 0);
  read(footer_offset, std::as_writable_bytes(std::span(&footer_, 1)));
  require(file_.read(kTokenMagic.size()) == kTokenMagic);
  const int64_t entries_offset = footer_.entries_offset_bytes;
  require(entries_offset >= 0 && entries_offset <= footer_offset && size() >= 0 &&
          size() <= (footer_offset - entries_offset) / kEntryBytes);

  const int64_t notes_offset = entries_offset + size() * kEntryBytes;
  require(footer_offset - notes_offset <= kMaxTextBytes);
  std::string text(footer_offset - notes_offset, '\0');
  read(notes_offset, std::as_writable_bytes(std::span(text)));
  std::istringstream lines(text);
  const auto read_note = [&](DataNote& note) {
    return lines >> note.file && std::getline(lines.ignore(), note.text);
  };
  for (DataNote note; lines.peek() != kPlaceMark && read_note(note);) notes_.push_back(note);
  int64_t example = 0;
  for (DataNote place; lines.ignore() >> example && read_note(place);) places_[example] = place;
}

bool TokenFile::matches_checksum() const {
  Digest digest;
  digest.add_file(file_, file_.size_bytes() - std::ssize(footer_.checksum));
  return std::ranges::equal(digest.hex(), footer_.checksum);
}

LengthStats TokenFile::length_stats() const {
  const int64_t count = std::max<int64_t>(size(), 1);
  return {{footer_.total.source / count, footer_.total.target / count},
          footer_.longest,
          footer_.packed_examples > 0};
}

TokenEntry TokenFile::entry(int64_t record) const {
  if (record < 0 || record >= size()) throw Error("there is no example {} among {}.", record, size());
  TokenEntry entry{};
  read(footer_.entries_offset_bytes + record * kEntryBytes, std::as_writable_bytes(std::span(&entry, 1)));
  require(entry.entry_check == entry.own_digest(footer_.seed_of(record)));
  return entry;
}

// The lengths are read without the tokens, so their checksum cannot be verified. Their sum is checked
// instead.
BatchShape TokenFile::shape(int64_t record) const {
  const TokenEntry sizes = entry(record);
  require(sizes.lengths >= 0 && sizes.lengths <= std::min<int64_t>(sizes.source, file_.size_bytes()));
  std::vector<int32_t> lengths(sizes.lengths);
  const int64_t words_before = int64_t{sizes.source} + sizes.target + sizes.labels;
  if (!lengths.empty())
    read(sizes.offset_bytes + words_before * int64_t{sizeof(int32_t)},
         std::as_writable_bytes(std::span(lengths)));
  const BatchShape shape =
      shape_of({sizes.source, sizes.target}, std::vector<int64_t>(lengths.begin(), lengths.end()));
  require(shape.source.tokens == sizes.source);
  return shape;
}

Example TokenFile::example(int64_t record) const {
  const TokenEntry sizes = entry(record);
  const int64_t count = int64_t{sizes.source} + sizes.target + sizes.labels + sizes.lengths + sizes.values;
  require(std::min({sizes.source, sizes.target, sizes.labels, sizes.lengths, sizes.values}) >= 0 &&
          count <= file_.size_bytes());
  std::vector<int32_t> words(count);
  const auto bytes = std::as_writable_bytes(std::span(words));
  read(sizes.offset_bytes, bytes);
  require(short_digest(bytes, footer_.seed_of(record)) == sizes.words_check);
  const auto target = words.begin() + sizes.source, labels = target + sizes.target,
             lengths = labels + sizes.labels, values = lengths + sizes.lengths;
  Example example{{words.begin(), target}, {target, labels}, {labels, lengths}, {lengths, values}};
  std::transform(values, words.end(), std::back_inserter(example.values),
                 [](int32_t word) { return std::bit_cast<float>(word); });
  return example;
}

void TokenFile::read(int64_t offset_bytes, std::span<std::byte> bytes) const {
  try {
    file_.read_at(offset_bytes, bytes);
  } catch (const Error& error) {
    struct stat status {};
    require(fstat(file_.descriptor(), &status) != 0 || status.st_size >= file_.size_bytes());
    throw Error("{} {}", error.what(), kRebuildRemedy);
  }
}

void TokenFile::require(bool is_intact) const {
  if (!is_intact) throw Error("{}: the token cache is damaged. {}", file_.path().string(), kRebuildRemedy);
}

}  // namespace strain
