#include <unistd.h>

#include <array>
#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/unit/input/utf16.h"
#include "trainer/io/file.h"
#include "trainer/io/input_lines.h"
#include "trainer/io/json_file.h"
#include "trainer/io/output_file.h"
#include "trainer/io/text_decoder.h"
#include "trainer/io/unicode.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

TEST_CASE("text reads the same in UTF-8, with or without a byte-order mark, and in UTF-16 with one") {
  // The text is long enough that characters of every length straddle the reader's chunks.
  std::string text;
  std::u16string wide;
  for (int i = 0; i < 40'000; ++i) {
    text += "aé한😀\r\n";
    wide += u"aé한😀\r\n";
  }
  const ScratchDir dir;
  for (const std::string& bytes :
       {text, "\uFEFF" + text, utf16(u"\uFEFF" + wide, false), utf16(u"\uFEFF" + wide, true)}) {
    CHECK((read_text(dir.write("a", bytes), "it") == text));
  }
  CHECK(read_text(dir.write("a", ""), "it").empty());
  CHECK(read_text(dir.write("a", "\uFEFF"), "it").empty());
}

TEST_CASE("bytes that are not text are refused with their place or their format") {
  const auto [bytes, message] = GENERATE(table<std::string, std::string>({
      {"one\r\ntwo\rné caf\xE9 x", "a, line 3, column 7: the notes is not UTF-8 text: it has the byte 0xE9"},
      {std::string(100'000, '\n') + "\xED\xA0\x80", "line 100001, column 1"},
      {"cut \xED\x95", "line 1, column 5"},
      {"a\xF4\x8F\xBF\xBF\xF4\x90\x80\x80", "column 3: the notes is not UTF-8 text: it has the byte 0xF4"},
      {"a\xF8\x88\x80\x80\x80", "column 2: the notes is not UTF-8 text: it has the byte 0xF8"},
      {"ab\0c"s, "column 3"},
      {utf16(u"\uFEFFa\n", false) + "\x3D\xD8x\0"s, "line 2, column 1: the notes is not valid UTF-16"},
      {utf16(u"\uFEFF" + std::u16string(32'767, 'a'), true) + "x", "line 1, column 32768"},
      {utf16(u"no mark", false), "line 1, column 2: the notes is not UTF-8 text: it has the byte 0x00"},
      {"\xFF\xFE\0\0a\0\0\0\0\0\x11\0"s, "column 2: the notes is not valid UTF-32"},
      {"\x1F\x8B\x08\0"s, "compressed with gzip"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
  }));
  const ScratchDir dir;
  CHECK_THROWS_WITH(read_text(dir.write("a", bytes), "the notes"), has(message));
}

TEST_CASE("only a byte-order mark changes the encoding") {
  const ScratchDir dir;
  CHECK(read_text(dir.write("a", "\xFF\xFE\0\0a\0\0\0"s), "the notes") == "a");
  CHECK(read_text(dir.write("a", "+/v8 is also base64"), "the notes") == "+/v8 is also base64");
  CHECK(read_text(dir.write("a", "ab"), "the notes") == "ab");
}

TEST_CASE("text that arrives one byte at a time is decoded as soon as each character is complete") {
  for (const std::string& bytes : {"aé😀"s, utf16(u"\uFEFFaé😀", false), utf16(u"\uFEFFaé😀", true)}) {
    TextDecoder decoder;
    std::string text;
    for (const char& byte : bytes) decoder.decode({&byte, 1}, /*is_last=*/false, text);
    CHECK(text == "aé😀");
    CHECK(decoder.fault().empty());
  }
}

// Feeds standard input from a pipe. Each piece is written only after a line of the piece before has been
// handed over, so a reader that waited for more input would hang.
std::string lines_of_input(const std::vector<std::string>& pieces) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const int own_input = dup(STDIN_FILENO);
  dup2(ends[0], STDIN_FILENO);
  size_t sent = 0;
  const auto send_next = [&] {
    if (sent == pieces.size()) return;
    CHECK(write(ends[1], pieces[sent].data(), pieces[sent].size()) == std::ssize(pieces[sent]));
    if (++sent == pieces.size()) close(ends[1]);
  };
  std::string lines;
  send_next();
  try {
    for_each_input_line([&](int64_t number, std::string_view line) {
      lines += fmt::format("{}:{}|", number, line);
      send_next();
    });
  } catch (const Error& error) {
    lines += error.what();
  }
  dup2(own_input, STDIN_FILENO);
  close(own_input);
  close(ends[0]);
  return lines;
}

TEST_CASE("each line of standard input is handed over as it arrives, in the encodings that files may have") {
  CHECK(lines_of_input({"\n", "a\ncaf\xC3", "\xA9\r\nb"}) == "1:|2:a|3:café|4:b|");
  CHECK(lines_of_input({"\uFEFFa\r\n", "é\n"}) == "1:a|2:é|");
  CHECK(lines_of_input({utf16(u"\uFEFFa\r\n", false), utf16(u"é\r\n", false)}) == "1:a|2:é|");
  CHECK(lines_of_input({""}).empty());
  CHECK_THAT(lines_of_input({"a\ncaf\xE9\nb\n"}),
             has("1:a|standard input, line 2: the line is not UTF-8 text: it has the byte 0xE9"));
  CHECK_THAT(lines_of_input({utf16(u"no mark\n", false)}), has("line 1: the line is not UTF-8 text"));
}

TEST_CASE("a user's text fits on one short line of a message, with or without quotes") {
  CHECK(in_quotes("a\né") == R"("a\né")");
  CHECK(excerpt("a\né") == R"(a\né)");
  const std::string start(99, 'x');
  CHECK(in_quotes(start + "é") == '"' + start + "\"...");
  CHECK(excerpt(start + "é") == start + "...");
}

TEST_CASE("a file that cannot be read is named with the cause") {
  const ScratchDir dir;
  CHECK_THROWS_WITH(read_text(dir / "a", "the notes"),
                    dir / "a" + ": cannot read the notes: No such file or directory. Check the path.");
  CHECK_THROWS_WITH(read_text(dir.path(), "it"), has("it is a folder"));
  fs::create_symlink("nowhere", dir / "link");
  CHECK_THROWS_WITH(read_text(dir / "link", "it"), has("a link to a file that does not exist"));
  fs::resize_file(dir.write("big", std::string(1 << 17, 'a')), kMaxTextBytes + 1);
  CHECK_THROWS_WITH(read_text(dir / "big", "it"), has("larger than 64 MiB"));
  CHECK_THROWS_WITH(read_bytes(dir / "big", "it"), has("larger than 64 MiB"));
  const std::string padding(kMaxTextBytes, ' ');
  for (const std::string& padded : {padding + "{}", "{" + padding + "}", "{}" + padding}) {
    CHECK_THROWS_WITH(read_json_object(dir.write("big", padded), "it"), has("larger than 64 MiB"));
  }
}

TEST_CASE("a JSON file gives the value that the library's own parser does") {
  const std::string text =
      R"( {"a": [1, -2, 2.5e3, [], {}, [{"b": null}]], "c": {"a": "\ud83d\ude00"}, "d": true} )";
  const ScratchDir dir;
  CHECK(read_json_object(dir.write("a", text), "it").dump() == nlohmann::json::parse(text).dump());
}

TEST_CASE("broken JSON is refused with its line, column and cause") {
  const auto [text, place, cause] = GENERATE(table<std::string, std::string, std::string>({
      {" \n", "line 2, column 1", "the file is empty"},
      {"[1]", "line 1, column 1", "expected an object"},
      {"{\r\n \"é\": 1,\r\n }", "line 3, column 2", "unexpected '}'; expected string literal"},
      {"{\"é\" 'x'}", "line 1, column 6", "expected ':'"},
      {"{\"a\": NaN}", "line 1, column 7", "invalid literal"},
      {"{\"a\": [1 {}]}", "line 1, column 10", "unexpected '{'; expected ']'"},
      {"{\"a\": \"x\n}", "line 1, column 9", "U+000A (LF) must be escaped"},
      {R"({"a": "C:\data"})", "line 1, column 11", "forbidden character after backslash"},
      {R"({"a": "\ud83d"})", "line 1", "surrogate"},
      {"{\"a\": 1e999}", "line 1", "JSON: number overflow. Correct"},
      {"{\"a\": 1", "line 1, column 8", "unexpected end of input"},
      {"{\"a\": 1,\n \"a\": 2}", "line 2", "the key \"a\" appears twice"},
      {"{\"a\": \"" + std::string(100'000, 'x'), "line 1, column 100008", "missing closing quote. Correct"},
      {"{} {}", "line 1, column 4", "more text follows"},
      {"{\"a\":" + std::string(100'000, '['), "line 1, column 105", "more than 100 deep"},
  }));
  const ScratchDir dir;
  CHECK_THROWS_WITH(read_json_object(dir.write("a", text), "it"), has(place) && has(cause));
}

TEST_CASE("a file is replaced whole or not at all") {
  const ScratchDir dir;
  const auto entries = [&] { return std::distance(fs::directory_iterator(dir.path()), {}); };
  write_file(dir / "a", "old");
  {
    OutputFile abandoned(dir / "a");
    abandoned.append(std::as_bytes(std::span("new")));
    CHECK(contents(dir / "a") == "old");
  }
  CHECK(contents(dir / "a") == "old");
  write_file(dir / "a", "new");
  CHECK(contents(dir / "a") == "new");
  CHECK(entries() == 1);

  dir.write("folder/a", "");
  CHECK_THROWS_WITH(write_file(dir / "folder", "x"), has("folder: cannot write it: Is a directory"));
  CHECK_THROWS_WITH(write_file(dir / "none/a", "x"), has("No such file or directory"));
  CHECK(entries() == 2);
}

}  // namespace
}  // namespace strain::test
