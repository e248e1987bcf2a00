#include "trainer/data/cache/token_file.h"

#include <algorithm>
#include <sstream>

#include "runtime/error.h"
#include "trainer/io/file.h"

namespace strain {
namespace {

constexpr int64_t kEntryBytes = sizeof(TokenEntry);
constexpr int64_t kFooterBytes = sizeof(TokenFooter);

}  // namespace

TokenFile::TokenFile(const std::filesystem::path& path) : file_(path, "the token cache"), mapped_(file_) {
  const int64_t footer_offset = file_.size_bytes() - kFooterBytes;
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
  for (DataNote note; lines >> note.file && std::getline(lines.ignore(), note.text);) notes_.push_back(note);
}

bool TokenFile::matches_checksum() const {
  Digest digest;
  digest.add_file(file_, file_.size_bytes() - std::ssize(footer_.checksum));
  return std::ranges::equal(digest.hex(), footer_.checksum);
}

Census TokenFile::census() const {
  const int64_t count = std::max<int64_t>(size(), 1);
  return {{footer_.total.source / count, footer_.total.target / count}, footer_.longest};
}

TokenEntry TokenFile::entry(int64_t record) const {
  if (record < 0 || record >= size()) throw Error("there is no example {} among {}.", record, size());
  TokenEntry entry{};
  read(footer_.entries_offset_bytes + record * kEntryBytes, std::as_writable_bytes(std::span(&entry, 1)));
  return entry;
}

Example TokenFile::example(int64_t record) const {
  const TokenEntry sizes = entry(record);
  int64_t offset = sizes.offset_bytes;
  const auto next = [&](int32_t count) {
    require(count >= 0 && count <= file_.size_bytes());
    std::vector<int32_t> words(count);
    const auto bytes = std::as_writable_bytes(std::span(words));
    read(offset, bytes);
    offset += std::ssize(bytes);
    return words;
  };
  Example example{next(sizes.source), next(sizes.target), next(sizes.labels)};
  std::ranges::copy(next(sizes.lengths), std::back_inserter(example.lengths));
  return example;
}

void TokenFile::read(int64_t offset_bytes, std::span<std::byte> bytes) const {
  require(mapped_.read_at(offset_bytes, bytes));
}

void TokenFile::require(bool is_sound) const {
  if (!is_sound)
    throw Error("{}: the token cache is damaged. Run again, which rebuilds it.", file_.path().string());
}

}  // namespace strain
