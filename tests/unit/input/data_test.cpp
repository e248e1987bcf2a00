#include <numeric>
#include <random>

#include "tests/support/catch.h"
#include "tests/unit/input/fixtures.h"
#include "trainer/data/sampler.h"
#include "trainer/data/summarization.h"

namespace strain::test {
namespace {

using Strings = std::vector<std::string>;
using Records = std::vector<int64_t>;

struct DataFile {
  // Each example as "text => summary".
  Strings read(const std::string& bytes, const std::string& name = "train.jsonl") {
    const SummarizationData data = read_summarization(dir.write(name, bytes), format, tokenizer, max_records);
    notes.clear();
    for (const std::string& note : data.notes) notes.push_back(note.substr((dir / name).size() + 2));
    Strings examples;
    for (int64_t i = 0; i < data.examples.size(); ++i) {
      examples.push_back(tokenizer.decode(data.examples[i].source) + " => " +
                         tokenizer.decode(data.examples[i].target));
    }
    return examples;
  }

  ScratchDir dir;
  Tokenizer tokenizer{tokenizer_folder()};
  Recipe format{Task::kSummarization, "text", "gist"};
  std::optional<int64_t> max_records;
  Strings notes;
};

Records first_records(int64_t count) {
  Records records(count);
  std::iota(records.begin(), records.end(), 0);
  return records;
}

TEST_CASE_METHOD(DataFile, "records read the same however the file was saved") {
  const std::string a = R"({"text": "un café", "gist": "one"})";
  const std::string b = R"({"gist": 2, "id": {"x": [1]}, "text": "two\nlines"})";
  const std::string both = a + "\n" + b + "\n";
  const Strings forms{
      both,
      a + "\n" + b,
      a + "\r\n" + b + "\r\n",
      a + "\r" + b + "\r",
      "\n" + a + " \n\t\n\n" + b + "\n\n",
      "\uFEFF" + a + "\n\uFEFF" + b,
      "[" + a + "," + b + "]",
      "\uFEFF[\r\n  " + a + ",\r\n  " + b + "\r\n]\r\n",
      "{\n  \"text\": \"un caf\\u00e9\",\n  \"gist\": \"one\"\n}\n" + b,
      utf16(u"\uFEFF{\"text\": \"un café\", \"gist\": \"one\"}\r\n{\"text\": \"two lines\", \"gist\": \"2\"}",
            false),
  };
  for (const std::string& bytes : forms) {
    CHECK(read(bytes) == Strings{"un café => one", "two lines => 2"});
    CHECK(notes.empty());
  }
}

TEST_CASE_METHOD(DataFile, "whatever is guessed, joined, left out or cut is noted") {
  format = {.source_prefix = "summarize: ", .max_source_length = 5, .max_target_length = 2};
  max_records = 6;
  CHECK(read(R"({"z": ["one", "two"], "a": "yes"}
                {"z": "", "a": "no"}
                {"z": "no", "a": null}
                {"z": " \t", "a": "no"}
                {"z": [], "a": "no"}
                {"z": "one two three", "a": "four five"}
                past the limit, so never read)") ==
        Strings{"summarize: one two => yes", "summarize: one two => four"});
  CHECK(notes == Strings{"texts are from column \"z\", summaries from \"a\"",
                         "lists in \"z\" were joined with spaces",
                         "left out 4 of 6 records for an empty text or summary, the first on line 2",
                         "cut 1 of 2 texts to 5 tokens (--max_source_length)",
                         "cut 1 of 2 summaries to 2 tokens (--max_target_length)"});
}

TEST_CASE_METHOD(DataFile, "text that the vocabulary cannot spell is noted") {
  read(R"({"text": "한국어", "gist": "Korean"})");  // a word's mark, <unk> and </s>; a word and </s>
  CHECK(notes == Strings{"20% of the tokens stand for characters that the tokenizer does not know"});
}

TEST_CASE_METHOD(DataFile, "a file that many threads tokenize keeps its order") {
  std::string bytes;
  Strings expected;
  for (int i = 0; i < 3000; ++i) {
    const std::string number = std::to_string(i);
    bytes += "{\"text\": \"" + number + std::string(500, ' ') + "\", \"gist\": \"x\"}\n";
    expected.push_back(number + " => x");
  }
  CHECK((read(bytes) == expected));
  CHECK_THROWS_WITH(read(bytes + "oops"), has("line 3001, column 1"));
}

TEST_CASE_METHOD(DataFile, "a bad data file is refused with its line, the cause and a remedy") {
  const std::string good = "{\"text\": \"a\", \"gist\": \"b\"}\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"\n", "has no records"},
      {"[ ]", "has no records"},
      {R"({"article": "a", "id": 1, "gist": "b"})",
       R"(line 1: no column "text"; the record has "article", "id" and "gist". Set --text_column.)"},
      {good + "\n{\"text\": \"a\"}", "line 3: no column \"gist\""},
      {good + R"({"text": [{"role": "user"}], "gist": "b"})", "line 2: column \"text\" holds a JSON object"},
      {R"({"text": "a", "gist": ""})", "no record has text in both"},
      {good + "{\"text\": \"a\n" + good, "line 2, column 12: the data file is not valid JSON: the line ends"},
      {good + "{\"text\": \"a\"\n" + good, "the object starts on line 2"},
      {good + "{\"text\": \"caf\xE9\"}", "line 2, column 14: the data file is not UTF-8"},
      {good + "\"a\"", "line 2, column 1: the data file is not valid JSON: expected an object"},
      {"[" + good + good + "]", "line 2, column 1: the data file is not valid JSON: expected ',' or ']'"},
      {"[" + good + ",", "the file ends inside the list"},
      {"[" + good + ",]", "a comma follows the last record"},
      {"# made today\n" + good, "and found \"#\""},
      {"[" + good + "]" + good, "more text follows"},
      {"\x1F\x8B\x08", "compressed with gzip"},
      {"PAR1", "a Parquet file"},
  };
  for (const auto& [bytes, message] : cases)
    CHECK_THROWS_WITH(read(bytes), has(dir / "train.jsonl") && has(message));
  CHECK_THROWS_WITH(read("text,gist\na,b\n", "train.CSV"), has("does not read CSV files"));
  format = {.text_column = "gist"};
  CHECK_THROWS_WITH(read(good), has("a text column and a summary column are needed"));
}

TEST_CASE("without a seed, batches follow the file and the short one is kept") {
  Sampler sampler(5, 2, std::nullopt);
  CHECK(sampler.steps_per_epoch() == 3);
  CHECK(sampler.records(2) == Records{2, 3});
  CHECK(sampler.records(3) == Records{4});
  CHECK(sampler.records(4) == Records{0, 1});
}

TEST_CASE("each epoch is its own shuffle, whatever the batch size and the step it starts from") {
  Sampler whole(100, 100, 42);
  Sampler pieces(100, 30, 42);
  Records second;
  for (int64_t step = 5; step <= 8; ++step)
    std::ranges::copy(pieces.records(step), std::back_inserter(second));
  CHECK(whole.records(1) != second);
  CHECK(whole.records(2) == second);
  CHECK(Sampler(100, 100, 43).records(2) != second);
  CHECK(Sampler(100, 100, 42 + (1ULL << 32)).records(2) != second);
  CHECK(std::ranges::is_permutation(second, first_records(100)));
}

TEST_CASE("every order of three records is about as likely") {
  Sampler sampler(3, 3, 0);
  std::map<Records, int> counts;
  for (int64_t epoch = 1; epoch <= 6000; ++epoch) ++counts[sampler.records(epoch)];
  CHECK(counts.size() == 6);
  for (const auto& [order, count] : counts) CHECK(std::abs(count - 1000) < 100);  // 3.5 standard deviations
}

TEST_CASE("dealing gives each record to one rank, and the ranks about as many tokens") {
  std::mt19937 random(0);
  const auto up_to = [&](int limit) { return 1 + static_cast<int>(random() % limit); };
  ExampleList data;
  for (int i = 0; i < 200; ++i) data.append({std::vector<int32_t>(up_to(100)), {0}});
  for (int trial = 0; trial < 300; ++trial) {
    const int ranks = up_to(5);
    const int micro_batches = up_to(4);
    const int size = up_to(8);
    const int room = ranks * micro_batches * size;
    const Records records = first_records(trial % 2 == 0 ? room : up_to(room));
    Records dealt;
    std::vector<size_t> loads(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      const std::vector<Records> mine = deal(data, records, rank, ranks, micro_batches, size);
      REQUIRE(std::ssize(mine) == micro_batches);
      for (const Records& micro_batch : mine) {
        REQUIRE(std::ssize(micro_batch) <= size);
        for (const int64_t record : micro_batch) loads[rank] += data[record].source.size() + 1;
        dealt.insert(dealt.end(), micro_batch.begin(), micro_batch.end());
      }
    }
    REQUIRE(std::ranges::is_permutation(dealt, records));
    REQUIRE(std::ranges::max(loads) - std::ranges::min(loads) <= 101);  // the longest record
  }
  CHECK_THROWS_WITH(deal(data, first_records(5), 0, 2, 1, 2), has("do not fit"));
}

}  // namespace
}  // namespace strain::test
