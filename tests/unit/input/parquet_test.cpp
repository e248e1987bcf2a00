#include "tests/support/catch.h"
#include "tests/unit/input/sample.h"
#include "trainer/data/records.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

json rows_of(const fs::path& file) {
  json rows = json::array();
  const auto reader = open_records(file, {});
  for (RawRecord raw; reader->next(raw);) rows.push_back(decode(reader->source, raw).values);
  return rows;
}

void check_against_pyarrow(const fs::path& folder, const std::string& command, size_t file_count) {
  const json files = json::parse(ask_oracle({command, folder}));
  CHECK(files.size() == file_count);
  for (const auto& [name, rows] : files.items()) {
    CAPTURE(name);
    CHECK(json::diff(rows_of(folder / name), rows).dump() == "[]");
  }
}

TEST_CASE_METHOD(ScratchDir, "Parquet files read as pyarrow reads them, and broken ones are refused") {
  check_against_pyarrow(path(), "write_parquet", 6);
  const std::string bytes = contents(*this / "none.parquet");
  const json rows = rows_of(*this / "none.parquet");
  CHECK((rows_of(write("a.parquet.gz", gzipped(bytes))) == rows));
  CHECK((rows_of(write("unnamed", bytes)) == rows));

  CHECK_THROWS_WITH(rows_of(write("a.parquet", bytes.substr(0, bytes.size() / 2))),
                    has("a.parquet: cannot read it as Parquet"));
  CHECK_THROWS_WITH(rows_of(write("a.parquet", "")), has("a.parquet: cannot read it as Parquet"));
  CHECK_THROWS_WITH(rows_of(write("a.parquet", "version https://git-lfs")), has("git lfs pull"));
  std::string flipped = bytes;
  flipped[flipped.find("row 250")] = 'R';
  CHECK_THROWS_WITH(rows_of(write("a.parquet", flipped)), has("a.parquet, from row ") && has("checksum"));

  Sample sample(kT5, {.task = Task::kSummarization, .text_column = "text", .summary_column = "words"});
  CHECK(sample.tokenizer.decode(sample.load(bytes, "a.parquet")->example(0, 0).target) == "a 1");
  sample.recipe.summary_column = "image";
  CHECK_THROWS_WITH(sample.load(), has("a.parquet, row 1: column \"image\" holds binary data"));
}

TEST_CASE("the corpus's Parquet samples read as pyarrow reads them") {
  check_against_pyarrow(corpus_dir() / "text/parquet", "read_parquet", 11);
}

}  // namespace
}  // namespace strain::test
