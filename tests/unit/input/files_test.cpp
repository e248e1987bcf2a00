#include <sys/stat.h>

#include <random>

#include "tests/support/catch.h"
#include "tests/unit/input/sample.h"
#include "tests/unit/input/utf16.h"
#include "trainer/data/files/file_list.h"
#include "trainer/data/files/record_stream.h"
#include "trainer/data/records.h"
#include "trainer/io/file.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using Cases = std::vector<std::pair<std::string, std::string>>;

struct Files {
  // Returns each record as its wanted columns, joined by "|".
  Strings read(const std::string& bytes, const std::string& name) {
    const std::vector<fs::path> files{dir.write(name, bytes)};
    RecordStream stream(files, {hinted ? wanted : Strings(), one_column, keep_line_breaks});
    Strings records;
    for (SourcedRecord next; stream.next(next);) {
      const Record record = decode(*next.source, next.raw);
      std::string line;
      for (const std::string& column : wanted) {
        const auto* value = record.find(column);
        line += column == wanted.front() ? "" : "|";
        line += !value ? "missing" : value->is_string() ? value->get<std::string>() : value->dump();
      }
      records.push_back(line);
    }
    notes.clear();
    for (const auto& [note, file] : stream.notes()) notes.push_back(note);
    return records;
  }

  ScratchDir dir;
  Strings wanted{"text", "gist"};
  bool hinted = true;
  bool one_column = false;
  bool keep_line_breaks = false;
  Strings notes;
};

TEST_CASE_METHOD(Files, "JSON records read the same however the file was saved") {
  const std::string a = R"({"text": "un café }", "gist": "one \"\\"})";
  const std::string b = R"({"gist": 2, "id": {"x": [1]}, "text": "two\nlines"})";
  const Strings forms{
      a + "\n" + b + "\n",
      a + "\n" + b,
      a + "\r\n" + b + "\r\n",
      a + "\r" + b + "\r",
      "\n" + a + " \n\t\n\n" + b + "\n\n",
      "\uFEFF" + a + "\n\uFEFF" + b,
      "[" + a + "," + b + "]",
      "\uFEFF[\r\n  " + a + ",\r\n  " + b + "\r\n]\r\n",
      "{\n  \" Text\": \"un caf\\u00e9 }\",\n  \"GIST\": \"one \\\"\\\\\"\n}\n" + b,
      utf16(u"\uFEFF{\"text\": \"un café }\", \"gist\": \"one \\\"\\\\\"}\r\n{\"text\": \"two\\nlines\", "
            u"\"gist\": 2}",
            false),
      gzipped(a + "\n") + gzipped(b),
      zstd_packed(a + "\n") + zstd_packed(b),
  };
  const Strings expected{"un café }|one \"\\", "two\nlines|2"};
  for (const char* name : {"a.jsonl", "a.JSON", "a.json.gz", "a.txt", "a"}) {
    for (const std::string& bytes : forms) {
      CHECK(read(bytes, name) == expected);
      CHECK(notes.empty());
    }
  }
  CHECK(read(R"({"v": 1.5, "tags": ["é"], "data": [)" + a + ",\n" + b + R"(], "by": {"a": []}})", "a.json") ==
        expected);
  CHECK(notes == Strings{"the records are those of the list \"data\""});
}

TEST_CASE_METHOD(Files, "a file's only record is not mistaken for an object that wraps a list of records") {
  wanted = {"messages"};
  CHECK(read(R"({"messages": [{"a": 1}], "tools": [{"b": 2}]})", "a.json") == Strings{R"([{"a":1}])"});
  wanted = {"text"};
  one_column = true;
  CHECK(read(R"({"text": "a", "spans": [{"b": 2}]})", "a.json") == Strings{"a"});
  CHECK(read(R"({"text": ["a", "b"]})", "a.json") == Strings{"a", "b"});
  CHECK(read(R"(["a", "b"])", "a.json") == Strings{"a", "b"});
}

TEST_CASE_METHOD(Files, "broken or ambiguous JSON is refused with its line and the cause") {
  const std::string good = "{\"text\": \"a\", \"gist\": \"b\"}\n";
  const std::string packed = gzipped(good);
  const Cases cases{
      {good + "{\"text\": \"a\n" + good, "line 2, column 12: the data file is not valid JSON: syntax error"},
      {good + "{\"text\": \"a\"\n" + good, "the object starts on line 2"},
      {good + " {\"text\": [1}}", "line 2, column 13"},
      {good + "{\"text\": \"caf\xE9\"}", "line 2, column 14: the data file is not UTF-8"},
      {good + "\"a\"", "line 2, column 1: the data file is not valid JSON: expected an object"},
      {good + "{\"text\": \"a", "line 2, column 12: the data file is not valid JSON: syntax error"},
      {"[" + good + good + "]", "line 2, column 1: the data file is not valid JSON: expected ',' or ']'"},
      {"[" + good + ",", "the file ends inside the list"},
      {"[" + good + ",]", "a comma follows the last record"},
      {"# made today\n" + good, "and found \"#\""},
      {"[" + good + "]" + good, "more text follows"},
      {"{\"data\": [" + good + "," + good, "line 3, column 1: the data file is not valid JSON"},
      {"{\"data\": [" + good + "], \"more\": \"cut", "missing closing quote"},
      {"{\"train\": [" + good + "], \"test\": [" + good + "]}", "any of the lists \"train\" and \"test\""},
      {R"({"text": ["a", "b"], "gist": ["c", "d"]})", "one object of lists"},
      {"{\"a\":" + std::string(100'000, '['), "more than 100 deep"},
      {packed.substr(0, packed.size() - 3), "the gzip data ends early"},
      {packed + good, "the gzip data is damaged"},
      {"\x28\xb5\x2f\xfd", "the zstd data ends early"},
      {"BZh91AY", "compressed with bzip2"},
  };
  for (const auto& [bytes, message] : cases) {
    CHECK_THROWS_WITH(read(bytes, "a.jsonl"), has(dir / "a.jsonl") && has(message));
  }
  CHECK_THROWS_WITH(read(R"({"Text": 1, "TEXT": 2})", "a.jsonl"),
                    has("could be any of \"Text\" and \"TEXT\""));
}

TEST_CASE_METHOD(Files, "a table reads the same however it was saved") {
  hinted = GENERATE(true, false);
  const std::string rows = "\"un café, \"\"noir\"\"; ou\",1\n\"two\nlines\",b c\n";
  const std::string semicolons = "\"un café, \"\"noir\"\"; ou\";1\n\"two\nlines\";b c\n";
  const std::string tabs = "text\tgist\nun café, \"noir\"; ou\t1\n\"two\nlines\"\tb c\n";
  const Cases cases{
      {"text,gist\n" + rows, ""},
      {"\uFEFF\"text\",\"gist\"\r\n\"un café, \"\"noir\"\"; ou\",\"1\"\r\n\"two\r\nlines\",b c", ""},
      {"\n Text ,GIST\n\n,\n" + rows + " \n,,\n", ""},
      {"text;gist\n" + semicolons, ""},
      {tabs, ""},
      {utf16(u"\uFEFFtext\tgist\r\nun café, \"noir\"; ou\t1\r\n\"two\nlines\"\tb c\r\n", false), ""},
      {"text, gist\n\"un café, \"\"noir\"\"; ou\", 1\n\"two\nlines\", \"b c\"\n", ""},
      {",text,gist,\n0,\"un café, \"\"noir\"\"; ou\",1,\n1,\"two\nlines\",b c,\n", ""},
      {gzipped("text,gist\n" + rows), ""},
      {"Export,\nof Monday\n\ntext,gist\n" + rows, "line 4 is the header; what is above it is not read"},
      {"News, of Monday\ntext;gist\n" + semicolons, "line 2 is the header; what is above it is not read"},
      {"sep=;\ntext;gist\n" + semicolons, "line 2 is the header; what is above it is not read"},
      {"text,gist\ntext,gist\n" + rows, "rows that repeat the header are not read, the first on line 2"},
  };
  for (const auto& [bytes, note] : cases) {
    for (const char* name : {"a.csv", "a.tsv", "a.txt"}) {
      CAPTURE(bytes, name, hinted);
      CHECK(read(bytes, name) == Strings{"un café, \"noir\"; ou|1", "two\nlines|b c"});
      CHECK(notes == (note.empty() ? Strings() : Strings{note}));
    }
  }
}

TEST_CASE_METHOD(Files, "punctuation in a table's text is not mistaken for a separator") {
  CHECK(read("text;gist\na, b;c\nd, e;f\n", "a.csv") == Strings{"a, b|c", "d, e|f"});
  CHECK(read("text\tgist\n\"Go,\" he said\t\"x\"\n5\" nails\ty\n", "a.tsv") ==
        Strings{"\"Go,\" he said|x", "5\" nails|y"});
  CHECK(read("text, gist\n a , \" b\"\n", "a.csv") == Strings{" a | b"});
  CHECK(read("News, of Monday\ntext,gist\na,b\n", "a.csv") == Strings{"a|b"});
  wanted = {"text"};
  CHECK(read("text\na, b\n\"c, \"\"d\"\"\"\ne; f\n", "a.csv") == Strings{"a, b", "c, \"d\"", "e; f"});
  CHECK(read("Reviews\ntext\na\n", "a.csv") == Strings{"a"});
  CHECK(read("kind,body\ntext,a\n", "a.csv") == Strings{"missing"});
  hinted = false;
  CHECK(read("text\na; b\n\"c, d\"\ne\nf | g\n", "a.csv") == Strings{"a; b", "c, d", "e", "f | g"});
}

TEST_CASE_METHOD(Files, "a broken table is refused with its line and the cause") {
  hinted = GENERATE(true, false);
  const Cases cases{
      {"a,b,c\n",
       "line 2: the row has 3 fields, and the header on line 1 has 2. Put a text that has \",\" in"},
      {"a,b\n\"c\nd\",e\nf\n", "line 5: the row has 1 field"},
      {"a,b\n\"c,d\ne,f\n", "line 3: a quote opens a field and is never closed"},
      {"\"a \"b\" c\",d\n", "line 2, column 5: text follows the quote that closes a field"},
      {"\"a,b\nc,\"d\"\n", "line 3, column 4: text follows the quote that closes a field from line 2"},
      {"a,b\ncaf\xE9,c\n", "line 3, column 4: the data file is not UTF-8"},
  };
  for (const auto& [rows, message] : cases) {
    CAPTURE(rows, hinted);
    CHECK_THROWS_WITH(read("text,gist\n" + rows, "a.csv"), has(dir / "a.csv") && has(message));
  }
  CHECK_THROWS_WITH(read("text,gist,text\na,b,c\n", "a.csv"),
                    has("line 1: the header has the column \"text\" twice"));
}

TEST_CASE_METHOD(Files, "any fields survive being written as a table") {
  const Strings pieces{"a", "é한", " ", ",", ";", "\t", "|", "\"", "\n", "text", std::string(30'000, 'x')};
  std::mt19937 random(0);
  for (int trial = 0; trial < 200; ++trial) {
    const char separator = ",;\t|"[trial % 4];
    hinted = trial % 8 < 4;
    std::string bytes = std::string("text") + separator + "gist\n";
    Strings expected;
    for (auto rows = 1 + random() % 5; rows > 0; --rows) {
      std::string& record = expected.emplace_back();
      for (const char end : {separator, '\n'}) {
        std::string field = "x";
        for (auto count = random() % 5; count > 0; --count) field.insert(0, pieces[random() % pieces.size()]);
        record += field + (end == '\n' ? "" : "|");
        const bool is_quoted = field.find_first_of({separator, '"', '\n'}) != std::string::npos;
        bytes += is_quoted ? "\"" : "";
        for (const char byte : field) bytes.append(byte == '"' ? 2 : 1, byte);
        bytes += std::string(is_quoted ? "\"" : "") + end;
      }
    }
    CAPTURE(trial);
    REQUIRE((read(bytes, "a.csv") == expected));
  }
}

TEST_CASE_METHOD(Files, "each line of a text file is a record, however lines end") {
  wanted = {"text"};
  one_column = true;
  for (const std::string& bytes :
       Strings{"[é], \"a\n\n b \n", "[é], \"a\r\n\r\n b \r\n", "\uFEFF[é], \"a\r\r\uFEFF b ",
               utf16(u"\uFEFF[é], \"a\r\n\r\n b ", true), gzipped("[é], \"a\n\n b \n")}) {
    keep_line_breaks = false;
    CHECK(read(bytes, "a.txt") == Strings{"[é], \"a", "", " b "});
    keep_line_breaks = true;
    CHECK(read(bytes, "a.raw") == Strings{"[é], \"a\n", "\n", " b \n"});
  }
}

TEST_CASE_METHOD(Files, "a record past the limit is refused, also where gzip hides its size") {
  one_column = true;
  const std::string mebibyte = gzipped(std::string(1 << 20, 'a'));
  std::string endless;
  for (int i = 0; i < 2 * (kMaxTextBytes >> 20); ++i) endless += mebibyte;
  CHECK_THROWS_WITH(read(endless, "a.txt.gz"), has("line 1: a record is larger than 64 MiB"));
  CHECK_THROWS_WITH(read(gzipped("text,gist\n\"") + endless, "a.csv.gz"),
                    has("line 2: a record is larger than 64"));
  CHECK_THROWS_WITH(read(gzipped("{\"text\": \"") + endless, "a.json.gz"), has("more than 64 MiB"));
  CHECK_THROWS_WITH(read(gzipped("[{\"text\": \"") + endless, "a.json.gz"), has("more than 64 MiB"));
}

TEST_CASE("names and patterns give files in a fixed order") {
  const ScratchDir dir;
  for (const char* name : {"b.txt", "a.txt", "C.txt", "[a].txt", "d.txt/e"}) dir.write(name, "");
  const auto list = [](const Strings& names) { return list_files(names); };
  CHECK(list({dir / "b.txt", dir / "?.txt", dir / "[a].txt"}) ==
        std::vector<fs::path>{dir / "b.txt", dir / "C.txt", dir / "a.txt", dir / "b.txt", dir / "[a].txt"});
  CHECK_THROWS_WITH(list({dir / "*.csv"}), has("*.csv: no data file matches"));
  CHECK_THROWS_WITH(list({dir / "**/e"}), has("Write */ for each level"));
  CHECK_THROWS_WITH(list({dir / "d.txt"}), has("it is a folder"));
  mkfifo((dir / "pipe").c_str(), 0600);
  CHECK_THROWS_WITH(list({dir / "pipe"}), has("it is a pipe"));
}

TEST_CASE("more files than the limit are refused, however they are named") {
  const ScratchDir dir;
  for (int i = 0; i < 500; ++i) dir.write(std::to_string(i) + ".txt", "");
  Strings names(kMaxDataFiles / 500, dir / "*.txt");
  CHECK(list_files(names).size() == 200'000);
  for (const char* last : {"0.txt", "1?.txt"}) {
    names.resize(kMaxDataFiles / 500);
    names.push_back(dir / last);
    CHECK_THROWS_WITH(list_files(names), has(names.back()) && has("more than 200000 data files"));
  }
}

}  // namespace
}  // namespace strain::test
