#include "trainer/data/held_out.h"

#include <cmath>
#include <map>

#include "runtime/error.h"
#include "trainer/data/records.h"
#include "trainer/io/digest.h"

namespace strain {
namespace {

int64_t count_records(const std::filesystem::path& file, const ReadingHints& hints, Digest& contents) {
  RawRecord record;
  try {
    int64_t count = 0;
    for (const auto reader = open_records(file, hints); reader->next(record); ++count) {
      contents.add_field(record.bytes);
    }
    return count;
  } catch (const Error&) {
    // The real cause may be in an earlier record, which only decoding would show.
    for (const auto reader = open_records(file, hints); reader->next(record);) decode(reader->source, record);
    throw;
  }
}

}  // namespace

std::vector<FileShare> held_out_shares(std::span<const std::filesystem::path> files,
                                       const ReadingHints& hints, double percent) {
  std::vector<FileShare> shares;
  std::map<std::string, FileShare> by_contents;
  FileShare total;
  for (const std::filesystem::path& file : files) {
    Digest contents;
    const int64_t records = count_records(file, hints, contents);
    const auto [known, is_new] = by_contents.try_emplace(contents.hex());
    if (is_new) {
      // This rounds as `datasets` does for "train[:5%]": to the nearest record, with ties to even.
      const int64_t due = std::llrint(percent * static_cast<double>(total.records + records) / 100);
      known->second = {records, due - total.held_out};
      total = {total.records + records, due};
    }
    shares.push_back(known->second);
  }
  return shares;
}

}  // namespace strain
