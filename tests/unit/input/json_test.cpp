// JSON records keep what Python's json module keeps: the order of keys, and every number.
#include <fmt/format.h>

#include <random>

#include "runtime/error.h"
#include "tests/support/catch.h"
#include "tests/unit/input/sample.h"
#include "trainer/data/columns/columns.h"
#include "trainer/data/records.h"

namespace strain::test {
namespace {

TEST_CASE_METHOD(ScratchDir,
                 "keys keep their order and numbers their kind, at every depth and in every form") {
  const std::string list =
      R"([{"z":1.0,"a":{"y":[1,-0.0,1e+22,-12345678901234567890123],"b":null},"m":18446744073709551615}])";
  const std::string record = R"({"z":)" + list + R"(,"a":18446744073709551616})";
  const std::string lines = record + "\n" + record + "\n", both = "[" + record + "," + record + "]";
  for (const std::string& bytes : {lines, both, R"({"data":)" + both + "}"}) {
    CHECK(spelled_records(write("a.json", bytes)) == Strings{record, record});
  }

  std::string cell;
  for (const char byte : list) cell.append(byte == '"' ? 2 : 1, byte);
  const auto table = open_records(write("a.csv", "id,messages\n1,\"" + cell + "\"\n"), {{"messages"}});
  RawRecord row;
  REQUIRE(table->next(row));
  CHECK(spelled(parse_list_cell(*decode(table->source, row).find("messages")).value()) == list);
}

TEST_CASE("JSON in a string is read whole or not at all") {
  CHECK(spelled(parse_exact_json(R"( {"b": 1.0, "a": [null]} )").value()) == R"({"b":1.0,"a":[null]})");
  CHECK(parse_exact_json("null").value().is_null());
  CHECK(long_integer_digits(parse_exact_json("-9223372036854775809").value()) == "-9223372036854775809");
  for (const std::string& text :
       Strings{"", "[1] 2", "{'a': 1}", R"({"a": 1, "a": 1})", std::string("[1]\0x", 5),
               std::string(101, '[') + std::string(101, ']')}) {
    CHECK(!parse_exact_json(text));
  }
}

// A linear search for each key would make 10^11 comparisons here.
TEST_CASE_METHOD(ScratchDir, "an object may have very many keys, but none twice") {
  std::string members;
  for (int key = 500'000; key > 0; --key) members += fmt::format(R"("{}":0,)", key);
  const std::string record = "{" + members + R"("last":1})";
  CHECK((spelled_records(write("a.jsonl", record)) == Strings{record}));
  for (const char* key : {"500000", "499984", "1"}) {
    const std::string early = members.substr(0, members.find(R"("499900")")) + R"("1":0,)";
    CHECK_THROWS_WITH(spelled_records(write("a.jsonl", fmt::format(R"({{{}"{}":1}})", early, key))),
                      has(fmt::format("the key \"{}\" appears twice", key)));
  }
}

TEST_CASE_METHOD(ScratchDir, "records are found wherever lines break between and within them") {
  const Strings texts{"", "}{", "} {\\\"", "\uFEFF}\uFEFF", std::string(70'000, 'x')};
  const Strings between{"\n", "\n", "\n", "\r\n", "\r", "", " ", "\n\n", "\n ", "\uFEFF", "\n\uFEFF"};
  const Strings within{"", "", "", "\n", "\r\n"};
  std::mt19937 random(0);
  const auto any = [&](const Strings& choices) { return choices[random() % choices.size()]; };
  for (int trial = 0; trial < 60; ++trial) {
    std::string bytes;
    Strings expected;
    for (auto count = 2 + random() % 8; count > 0; --count) {
      std::string& record = expected.emplace_back();
      for (const std::string& piece :
           Strings{R"({"text":")" + any(texts) + R"(","a":[)", "{}", ",", "{}", "]", R"(,"b":)", "{}", "}"}) {
        record += piece;
        bytes += (piece.starts_with("{\"") || random() % 3 > 0 ? "" : any(within)) + piece;
      }
      bytes += any(between);
    }
    CAPTURE(trial);
    REQUIRE((spelled_records(write("a.jsonl", bytes)) == expected));
  }
}

TEST_CASE_METHOD(ScratchDir,
                 "a compressed file reads as the plain one, and any cut or flipped bit is refused") {
  const auto pack = GENERATE(&gzipped, &zstd_packed);
  std::string plain;
  Strings expected;
  for (int i = 0; i < 20'000; ++i)
    plain += expected.emplace_back(fmt::format(R"({{"id":{}}})", i * i)) + "\n";
  const std::string joined = pack(plain.substr(0, 100'001)) + pack("") + pack(plain.substr(100'001));
  for (const char* name : {"a.jsonl.gz", "a.JSON.zst", "a.jsonl.zstd", "a"}) {
    CHECK((spelled_records(write(name, joined)) == expected));
  }

  const std::string small = pack(plain.substr(0, plain.find('\n', 300)));
  const Strings sound = spelled_records(write("a.jsonl", small));
  int refused = 0;
  for (size_t at = 4; at < small.size(); ++at) {
    CHECK_THROWS_WITH(spelled_records(write("a.jsonl", small.substr(0, at))), has("data ends early"));
    std::string flipped = small;
    flipped[at] ^= 4;
    try {
      // Some bytes of a header, such as gzip's time, say nothing about the contents.
      const Strings records = spelled_records(write("a.jsonl", flipped));
      CHECK(records == sound);
    } catch (const Error& error) {
      refused += std::string_view(error.what()).find("cannot unpack") != std::string_view::npos ? 1 : 0;
    }
  }
  CHECK(refused > 50);
  CHECK_THROWS_WITH(spelled_records(write("a.jsonl", small + "{\"id\": 1}\n")), has("data is damaged"));
}

}  // namespace
}  // namespace strain::test
