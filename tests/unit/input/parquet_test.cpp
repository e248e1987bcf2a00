#include "tests/support/catch.h"
#include "tests/unit/input/sample.h"
#include "trainer/data/files/file_list.h"
#include "trainer/data/records.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

json rows_of(const fs::path& file) {
  json rows = json::array();
  const auto reader = open_records(file, {});
  for (RawRecord raw; reader->next(raw);) rows.push_back(json(decode(reader->source, raw).values));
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

TEST_CASE_METHOD(ScratchDir,
                 "Parquet and Arrow files read as pyarrow reads them, and broken ones are refused") {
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

  for (const char* name : {"stream.arrow", "file.arrow"}) {
    const std::string arrow = contents(*this / name);
    CHECK((rows_of(write("unnamed", arrow)) == rows));
    CHECK((rows_of(write("a.arrow.zst", zstd_packed(arrow))) == rows));
    for (const size_t size : {size_t{0}, arrow.size() / 2, arrow.size() - 8}) {
      CHECK_THROWS_WITH(rows_of(write("a.arrow", arrow.substr(0, size))), has("cannot read it as Arrow"));
    }
  }
  const std::string stream = contents(*this / "stream.arrow");
  CHECK_THROWS_WITH(rows_of(write("a.arrow", stream + stream)), has("more bytes follow the end"));

  Sample sample(kT5, {.task = &summarization_task(), .text_column = "text", .summary_column = "words"});
  CHECK(sample.tokenizer.decode(sample.load(bytes, "a.parquet")->example(0, 0).target) == "a 1");
  sample.recipe.summary_column = "image";
  CHECK_THROWS_WITH(sample.load(), has("a.parquet, row 1: column \"image\" holds binary data"));
}

TEST_CASE("Parquet files of pyarrow and datasets give the records that they were written from") {
  const std::string name = GENERATE("tool-key-order", "json-messages", "json-tools");
  const fs::path cases = source_dir() / "tests/unit/input/cases";
  CHECK(spelled_records(cases / (name + ".parquet")) == spelled_records(cases / (name + ".jsonl")));

  const auto reader = open_records(cases / (name + ".parquet"), {});
  for (RawRecord raw; reader->next(raw);) continue;
  CHECK(reader->notes.size() == (name == "tool-key-order" ? 1 : 0));
}

TEST_CASE_METHOD(ScratchDir,
                 "only the null fields of structs are dropped, and nested numbers keep their type") {
  ask_oracle({"write_nested", path()});
  CHECK(spelled_records(*this / "nested.parquet") ==
        Strings{R"({"json":{"z":null,"a":12345678901234567890123},"map":{"z":1.0,"a":null},)"
                R"("struct":{"z":10000000000000000000000,"a":[null]}})",
                R"({"json":null,"map":{},"struct":{"b":1e+22}})"});
  CHECK_THROWS_WITH(spelled_records(*this / "broken.parquet"), has("from row 2") && has("the JSON value"));
}

TEST_CASE_METHOD(ScratchDir, "a folder of save_to_disk gives the rows that load_from_disk does") {
  const json expected = json::parse(ask_oracle({"save_to_disk", path()}));
  const auto read = [&](const char* name, const char* split) {
    json rows = json::array();
    for (const fs::path& file : list_files(Strings{*this / name}, split)) {
      for (const std::string& row : spelled_records(file)) rows.push_back(row);
    }
    return rows;
  };
  CHECK(read("one", "train") == expected.at("one"));
  CHECK(read("o?e", "train") == expected.at("one"));
  CHECK(read("dict", "train") == expected.at("train"));
  CHECK(read("dict/", "validation") == expected.at("validation"));
  CHECK(read("dict/validation", "train") == expected.at("validation"));
  CHECK_THROWS_WITH(read("dict", "test"),
                    has(R"(no split "test", only the splits "train" and "validation")"));
  write("one/state.json", R"({"_data_files": [{"filename": "../dict/train/data-00000-of-00001.arrow"}]})");
  CHECK_THROWS_WITH(read("one", "train"), has("state.json: \"_data_files\" is not a list of names within"));
}

TEST_CASE("the corpus's Parquet samples read as pyarrow reads them") {
  check_against_pyarrow(corpus_dir() / "text/parquet", "read_parquet", 11);
}

}  // namespace
}  // namespace strain::test
