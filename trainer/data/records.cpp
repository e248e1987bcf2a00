#include "trainer/data/records.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "runtime/error.h"
#include "trainer/io/json_file.h"
#include "trainer/io/text_reader.h"

namespace strain {
namespace {

// JSON objects that follow each other, as in JSON Lines, or that are the items of one list.
class JsonRecords : public RecordReader {
 public:
  explicit JsonRecords(TextReader text) : text_(std::move(text)), in_list_(take('[')) {}

  bool next(Record& record) override {
    if (in_list_ && take(']')) {
      in_list_ = false;
      if (skip_json_space(text_)) refuse_json(text_, "more text follows the list of records");
    }
    if (in_list_ && !is_first_ && !take(',')) refuse_json(text_, "expected ',' or ']' after a record");
    // Files that were joined with cat keep their byte-order marks.
    if (take('\xEF') && !(take('\xBB') && take('\xBF'))) refuse_json(text_, "expected an object");
    if (!skip_json_space(text_)) {
      if (in_list_) refuse_json(text_, "the file ends inside the list of records");
      return false;
    }
    if (in_list_ && text_.peek() == ']') refuse_json(text_, "a comma follows the last record");
    is_first_ = false;
    record.line = text_.line();
    record.values = read_json_object(text_, record.columns);
    return true;
  }

 private:
  bool take(char wanted) {
    if (!skip_json_space(text_) || text_.peek() != wanted) return false;
    text_.advance();
    return true;
  }

  TextReader text_;
  bool in_list_;
  bool is_first_ = true;
};

constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kOtherFormats{{
    {".csv", "CSV"},
    {".tsv", "TSV"},
    {".txt", "plain text"},
    {".parquet", "Parquet"},
    {".arrow", "Arrow"},
}};

}  // namespace

std::unique_ptr<RecordReader> open_records(const std::filesystem::path& file) {
  std::string extension = file.extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char byte) { return std::tolower(byte); });
  for (const auto& [ending, format] : kOtherFormats) {
    if (extension == ending) {
      throw Error("{}: strain does not read {} files. Convert it to JSON Lines, named *.jsonl.",
                  file.string(), format);
    }
  }
  return std::make_unique<JsonRecords>(TextReader(file, "the data file"));
}

}  // namespace strain
