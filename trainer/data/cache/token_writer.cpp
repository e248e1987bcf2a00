#include "trainer/data/cache/token_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <random>

#include "trainer/io/input_file.h"

namespace strain {
namespace {

constexpr size_t kBufferBytes = 1 << 20;

template <class Items>
std::span<const std::byte> bytes_of(const Items& items) {
  return std::as_bytes(std::span(items));
}

}  // namespace

TokenWriter::TokenWriter(const std::filesystem::path& path) : file_(path), entries_(path) {
  put(bytes_of(kTokenMagic));
}

void TokenWriter::append(const Example& example, int64_t label_candidates) {
  const std::vector<int32_t> lengths(example.lengths.begin(), example.lengths.end());
  const auto count = [](const std::vector<int32_t>& words) { return static_cast<int32_t>(words.size()); };
  const TokenEntry entry{size_bytes_,           count(example.source), count(example.target),
                         count(example.labels), count(lengths),        label_candidates};
  pending_entries_.push_back(entry);
  for (const auto* words : {&example.source, &example.target, &example.labels, &lengths})
    put(bytes_of(*words));

  ++footer_.examples;
  footer_.total = {footer_.total.source + entry.source, footer_.total.target + entry.target};
  footer_.longest = {std::max<int64_t>(footer_.longest.source, entry.source),
                     std::max<int64_t>(footer_.longest.target, entry.target)};
}

OutputFile& TokenWriter::finish(std::span<const DataNote> notes) {
  footer_.entries_offset_bytes = size_bytes_;
  flush();
  InputFile entries(entries_.partial_path(), "the token cache");
  for (std::string bytes; !(bytes = entries.read(kBufferBytes)).empty();) put(bytes_of(bytes));
  std::ranges::copy(digest_.hex(), footer_.fingerprint.begin());

  for (const DataNote& note : notes) put(bytes_of(fmt::format("{} {}\n", note.file, note.text)));
  std::random_device random;
  std::ranges::copy(fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random()),
                    footer_.serial.begin());
  put(std::as_bytes(std::span(&footer_, 1)).first(offsetof(TokenFooter, checksum)));
  put(bytes_of(digest_.hex()));
  flush();
  return file_;
}

void TokenWriter::put(std::span<const std::byte> bytes) {
  digest_.add(bytes);
  size_bytes_ += std::ssize(bytes);
  pending_.insert(pending_.end(), bytes.begin(), bytes.end());
  if (pending_.size() + bytes_of(pending_entries_).size() >= kBufferBytes) flush();
}

void TokenWriter::flush() {
  file_.append(pending_);
  entries_.append(bytes_of(pending_entries_));
  pending_.clear();
  pending_entries_.clear();
}

}  // namespace strain
