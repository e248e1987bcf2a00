#include "trainer/data/held_out.h"

#include <cmath>
#include <map>

#include "runtime/error.h"
#include "trainer/data/files/column_names.h"
#include "trainer/data/files/record_stream.h"
#include "trainer/data/records.h"
#include "trainer/io/digest.h"
#include "trainer/io/unicode.h"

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

int64_t count_all_records(const Selection& selection, const ReadingHints& hints) {
  int64_t count = 0;
  Digest unused;
  for (const std::filesystem::path& file : selection.files) count += count_records(file, hints, unused);

  std::vector<std::string> unseen = selection.columns, seen;
  RecordStream stream(selection.files, hints);
  for (SourcedRecord next; !unseen.empty() && stream.next(next);) {
    seen = decode(*next.source, next.raw).columns;
    std::erase_if(unseen, [&](const std::string& column) { return is_among(column, seen); });
  }
  if (count == 0 || unseen.empty()) return count;
  throw Error(
      "{}: no record has the column {}; the last one has {}. Correct the columns of {} in the recipe.",
      selection.files.front().string(), in_quotes(unseen.front()), listed(seen), selection.part_name);
}

}  // namespace strain
