#include "trainer/data/files/record_reader.h"

#include "runtime/error.h"
#include "trainer/data/files/arrow_records.h"
#include "trainer/data/files/column_names.h"
#include "trainer/data/files/json_records.h"
#include "trainer/data/files/table_records.h"
#include "trainer/io/file.h"
#include "trainer/io/json_parser.h"

namespace strain {
namespace {

// Makes a record of each line of a text file, including blank lines.
class LineRecords : public RecordReader {
 public:
  LineRecords(TextReader text, bool keep_line_breaks)
      : text_(std::move(text)), keep_line_breaks_(keep_line_breaks) {
    source = {.name = text_.name(), .columns = {"text"}, .is_plain_text = true};
  }

  bool next(RawRecord& record) override {
    text_.skip_byte_order_mark();
    if (text_.at_end()) return false;
    record = {text_.place()};
    while (!text_.take_line_break() && !text_.at_end()) {
      record.bytes += text_.take_run();
      check_record_size(text_, record.start.line, record.bytes.size());
    }
    if (keep_line_breaks_) record.bytes += '\n';
    return true;
  }

 private:
  TextReader text_;
  bool keep_line_breaks_;
};

// Prose may start with a bracket, but hardly with a brace and then a quote.
bool looks_like_json(const std::filesystem::path& file) {
  TextReader text = open_data_text(file);
  if (skip_json_space(text)) text.take('[');
  return skip_json_space(text) && text.take('{') && skip_json_space(text) && text.take('"');
}

}  // namespace

std::unique_ptr<RecordReader> open_records(const std::filesystem::path& file, const ReadingHints& hints) {
  if (auto rows = open_arrow(file, hints)) return rows;
  const std::string ending = format_ending(file);
  if (ending == ".json" || ending == ".jsonl" || ending == ".ndjson") return open_json(file, hints);
  if (ending == ".csv" || ending == ".tsv") return open_table(file, hints);
  if (!(hints.one_column && ending == ".txt") && looks_like_json(file)) return open_json(file, hints);
  // Spreadsheets save tables as .txt too.
  if (!hints.one_column) return open_table(file, hints);
  return std::make_unique<LineRecords>(open_data_text(file), hints.keep_line_breaks);
}

std::string format_ending(const std::filesystem::path& file) {
  const std::string last = folded(file.extension().string());
  const bool is_packed = last == ".gz" || last == ".gzip" || last == ".zst" || last == ".zstd";
  return is_packed ? folded(file.stem().extension().string()) : last;
}

TextReader open_data_text(const std::filesystem::path& file) {
  return {file, kDataRole, TextReader::Compression::kUnpack};
}

void check_record_size(const TextReader& text, int64_t line, size_t bytes) {
  if (bytes > static_cast<size_t>(kMaxTextBytes)) {
    throw Error("{}, line {}: a record is larger than {} MiB. Split it, or close the quote that it opens.",
                text.name(), line, kMaxTextBytes >> 20);
  }
}

}  // namespace strain
