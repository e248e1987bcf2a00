#include "trainer/data/cache/token_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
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

TokenWriter::TokenWriter(const std::filesystem::path& path, const Audience& audience)
    : file_(path, audience), entries_(path, Audience()) {
  std::random_device random;
  std::ranges::copy(fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random()),
                    footer_.serial.begin());
  put(bytes_of(kTokenMagic));
  static_assert(kFirstTokenMagic.size() == kTokenMagic.size(), "the fingerprint covers the entries' offsets");
  fingerprint_.add(bytes_of(kFirstTokenMagic));
}

void TokenWriter::append(const Example& example, int64_t label_candidates, const DataNote& place) {
  std::vector<int32_t> words = example.source;
  words.insert(words.end(), example.target.begin(), example.target.end());
  words.insert(words.end(), example.labels.begin(), example.labels.end());
  for (const int64_t length : example.lengths) words.push_back(static_cast<int32_t>(length));
  for (const float value : example.values) words.push_back(std::bit_cast<int32_t>(value));
  const auto count = [](const auto& items) { return static_cast<int32_t>(items.size()); };
  const uint64_t seed = footer_.seed_of(size());
  TokenEntry entry{size_bytes_,
                   count(example.source),
                   count(example.target),
                   count(example.labels),
                   count(example.lengths),
                   static_cast<int32_t>(label_candidates),
                   count(example.values),
                   short_digest(bytes_of(words), seed)};
  entry.entry_check = entry.own_digest(seed);
  pending_entries_.push_back(entry);
  fingerprint_.add(bytes_of(words));
  put(bytes_of(words));

  if (!place.text.empty()) keep_if_longest({entry.source, entry.target}, place);
  ++footer_.examples;
  if (entry.lengths > 1) ++footer_.packed_examples;
  footer_.total = {footer_.total.source + entry.source, footer_.total.target + entry.target};
  footer_.longest = {std::max<int64_t>(footer_.longest.source, entry.source),
                     std::max<int64_t>(footer_.longest.target, entry.target)};
}

// Whether a long source or a long target takes more memory depends on the model. So this keeps every example
// for which no other is at least as long in both.
void TokenWriter::keep_if_longest(Extent extent, const DataNote& place) {
  const auto covers = [](Extent a, Extent b) { return a.source >= b.source && a.target >= b.target; };
  if (std::ranges::any_of(longest_, [&](const LongExample& kept) { return covers(kept.extent, extent); }))
    return;
  std::erase_if(longest_, [&](const LongExample& kept) { return covers(extent, kept.extent); });
  longest_.push_back({size(), extent, place});
}

OutputFile& TokenWriter::finish(std::span<const DataNote> notes) {
  footer_.entries_offset_bytes = size_bytes_;
  flush();
  const InputFile entries(entries_.partial_path(), "the token cache");
  std::vector<TokenEntry> some(kBufferBytes / sizeof(TokenEntry));
  for (int64_t done = 0; done < size(); done += std::ssize(some)) {
    some.resize(std::min(std::ssize(some), size() - done));
    entries.read_at(done * int64_t{sizeof(TokenEntry)}, std::as_writable_bytes(std::span(some)));
    for (const TokenEntry& entry : some) fingerprint_.add(entry.without_checks());
    put(bytes_of(some));
  }
  std::ranges::copy(fingerprint_.hex(), footer_.fingerprint.begin());

  for (const DataNote& note : notes) put(bytes_of(fmt::format("{} {}\n", note.file, note.text)));
  for (const auto& [index, extent, place] : longest_)
    put(bytes_of(fmt::format("{}{} {} {}\n", kPlaceMark, index, place.file, place.text)));
  put(std::as_bytes(std::span(&footer_, 1)).first(offsetof(TokenFooter, checksum)));
  put(bytes_of(checksum_.hex()));
  flush();
  return file_;
}

void TokenWriter::put(std::span<const std::byte> bytes) {
  checksum_.add(bytes);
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
