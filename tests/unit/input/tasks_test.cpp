#include <nlohmann/json.hpp>
#include <set>

#include "tests/support/catch.h"
#include "tests/unit/input/sample.h"
#include "trainer/data/collector.h"

namespace strain::test {
namespace {

using nlohmann::json;

struct Summaries : Sample {
  Summaries() : Sample(kT5, {&summarization_task(), "text", "gist"}) {}

  // Returns each example as "text => summary".
  Strings pairs(const std::unique_ptr<Dataset>& data) const {
    Strings examples;
    for (int64_t i = 0; i < data->size(); ++i) {
      const Example example = data->example(i, 0);
      examples.push_back(tokenizer.decode(example.source) + " => " + tokenizer.decode(example.target));
    }
    return examples;
  }
};

// Returns the tokens as they were before masking.
Ids unmasked(Example example) {
  for (size_t i = 0; i < example.source.size(); ++i) {
    if (example.labels[i] != kNoLabel) example.source[i] = example.labels[i];
  }
  return example.source;
}

void check_blocks(const std::filesystem::path& file, int64_t length) {
  const json expected = json::parse(ask_oracle(
      {"language_examples", file, std::to_string(length), tokenizer_of(kBert), tokenizer_of(kGpt2)}));
  for (const std::string kind : {"mlm", "lines", "clm"}) {
    Sample sample(kind == "clm" ? kGpt2 : kBert, {.task = kind == "clm" ? &clm_task() : &mlm_task(),
                                                  .max_seq_length = length,
                                                  .line_by_line = kind == "lines",
                                                  .separate_documents = file.extension() == ".txt"});
    for (const bool is_held_out : {false, true}) {
      sample.selection = {{file}, is_held_out, 5};
      const auto data = sample.load();
      const auto blocks = expected.at(kind).at(is_held_out ? "validation" : "train").get<std::vector<Ids>>();
      CAPTURE(file, kind, is_held_out);
      REQUIRE(data->size() == std::ssize(blocks));
      for (int64_t i = 0; i < data->size(); ++i) {
        const Example example = data->example(i, 0);
        REQUIRE((kind == "clm" ? example.source : unmasked(example)) == blocks[i]);
      }
    }
  }
}

TEST_CASE_METHOD(Summaries, "whatever is guessed, joined, left out or cut is noted") {
  recipe = {.task = &summarization_task(),
            .source_prefix = "summarize: ",
            .max_source_length = 5,
            .max_target_length = 2};
  selection.max_samples = 6;
  CHECK(pairs(load(R"({"z": ["one", "two"], "a": 7}
                      {"z": "", "a": "no"}
                      {"z": "no", "a": null}
                      {"z": " \t", "a": "no"}
                      {"z": [], "a": "no"}
                      {"z": "one two three", "a": "four five"}
                      past the limit, so never read)")) ==
        Strings{"summarize: one two => 7", "summarize: one two => four"});
  CHECK(notes == Strings{"texts are from column \"z\", summaries from \"a\"",
                         "cut 1 of 6 summaries to 2 tokens (--max_target_length), the first on line 6",
                         "cut 1 of 6 texts to 5 tokens (--max_source_length), the first on line 6",
                         "joined a list with spaces in 2 of 6 records' column \"z\", the first on line 1",
                         "left out 4 of 6 records for an empty text or summary, the first on line 2"});
}

TEST_CASE_METHOD(Summaries, "a number beyond 64 bits keeps its digits") {
  CHECK(pairs(load(R"({"text": 12345678901234567890123, "gist": [-98765432109876543210, 1.5]})")) ==
        Strings{"12345678901234567890123 => -98765432109876543210 1.5"});
}

TEST_CASE_METHOD(Summaries, "text that the vocabulary cannot represent is noted") {
  // The text gives a word-start marker, <unk> and </s>. The summary gives a word and </s>.
  load(R"({"text": "한국어", "gist": "Korean"})");
  CHECK(notes == Strings{"20% of the tokens stand for characters that the tokenizer does not know"});
}

TEST_CASE_METHOD(Summaries, "held-out summaries have a length of their own") {
  recipe.max_target_length = 2;
  recipe.val_max_target_length = 3;
  CHECK(pairs(load("text,gist\nit,one two three\n", "a.csv")) == Strings{"it => one"});
  selection.is_held_out = true;
  CHECK(pairs(load()) == Strings{"it => one two"});
}

TEST_CASE_METHOD(Summaries, "files of several formats follow each other, and notes name the right one") {
  selection.files = {
      dir.write("a.csv", "gist,text\none,1\n"), dir.write("b.jsonl", ""),
      dir.write("c.gz", gzipped("{\"text\": 2, \"gist\": \"two\"}\n{\"text\": 3, \"gist\": \"\"}"))};
  CHECK(pairs(load()) == Strings{"1 => one", "2 => two"});
  CHECK(notes == Strings{"left out 1 of 3 records for an empty text or summary, the first on line 2 (in " +
                         dir / "c.gz" + ")"});
}

TEST_CASE_METHOD(Summaries, "held-out records are read from the columns that training picks") {
  recipe = {&summarization_task()};
  selection = {
      {dir.write("a.csv", "text,gist\n1,one\n"), dir.write("b.csv", "gist,text\ntwo,2\nsix,6\n")}, true, 34};
  CHECK(pairs(load()) == Strings{"2 => two"});
}

TEST_CASE_METHOD(Summaries,
                 "a file that many threads tokenize keeps its order, and its first error is reported") {
  std::string bytes;
  Strings expected;
  for (int i = 0; i < 3000; ++i) {
    const std::string number = std::to_string(i);
    bytes += "{\"text\": \"" + number + std::string(500, ' ') + "\", \"gist\": \"x\"}\n";
    expected.push_back(number + " => x");
  }
  CHECK((pairs(load(bytes)) == expected));
  CHECK_THROWS_WITH(load(bytes + "{}\noops"), has("line 3001: no column"));
  selection.held_out_percent = 5;
  CHECK_THROWS_WITH(load(bytes + "{\"a\": [1}}, 2]}"), has("line 3001, column 9"));
}

TEST_CASE_METHOD(Summaries,
                 "records that do not suit the task are refused with the line, the cause and a remedy") {
  const std::string good = "{\"text\": \"a\", \"gist\": \"b\"}\n";
  for (const auto& [bytes, message] : std::vector<std::pair<std::string, std::string>>{
           {"\n", "there is nothing to train on: there are no records"},
           {"[ ]", "there are no records"},
           {R"({"article": "a", "id": 1, "gist": "b"})",
            R"(line 1: no column "text"; the record has "article", "id" and "gist". Set --text_column)"},
           {good + "\n{\"text\": \"a\"}", "line 3: no column \"gist\""},
           {good + R"({"text": [{"role": "user"}], "gist": "b"})",
            "line 2: column \"text\" holds a JSON object"},
           {R"({"text": "a", "gist": ""})", "nothing to train on: left out 1 of 1 records for an empty text"},
       }) {
    CHECK_THROWS_WITH(load(bytes), has(dir / "train.jsonl") && has(message));
  }
  recipe = {&summarization_task(), "gist"};
  CHECK_THROWS_WITH(load(good), has("line 1: a text column and a summary column are needed"));
  recipe.summary_column = "text";
  limits.vocabulary_size = 100;
  CHECK_THROWS_WITH(load(good), has("line 1: the token id 115 is not in the model's vocabulary of 100"));
}

// 5% of 2,450 is 122.5, which tests the rounding. The rest is two full groups of records and a partial one.
TEST_CASE_METHOD(ScratchDir, "blocks and lines are those of transformers' scripts") {
  check_blocks(write("a.txt", prose(2450)), 13);
}

TEST_CASE("blocks and lines of the corpus are those of transformers' scripts", "[full]") {
  for (const char* name : {"en-wikitext2-valid.txt", "ko-nsmc-reviews.txt", "en-c4-demo.jsonl"}) {
    check_blocks(corpus_dir() / "text/mlm" / name, 300);
  }
}

TEST_CASE("masking follows the rate and 80/10/10, spares [CLS] and [SEP], and depends only on the draw") {
  Sample sample(kBert, {.task = &mlm_task(), .max_seq_length = 50, .mlm_probability = 0.2});
  const auto data = sample.load(prose(1000), "a.txt");
  const TokenRoles& roles = sample.tokenizer.roles();
  double candidates = 0, chosen = 0, masked = 0, kept = 0, in_first_half = 0;
  std::set<int32_t> replacements;
  bool is_consistent = true;
  for (int64_t record = 0; record < data->size(); ++record) {
    const Ids original = unmasked(data->example(record, 0));
    for (uint64_t draw = 1; draw <= 40; ++draw) {
      const Example example = data->example(record, draw);
      is_consistent &= unmasked(example) == original &&
                       example.source == data->example(record, draw).source &&
                       data->label_count(record, draw) == 50 - std::ranges::count(example.labels, kNoLabel);
      for (size_t i = 0; i < original.size(); ++i) {
        const bool is_frame = original[i] == roles.cls || original[i] == roles.sep;
        candidates += is_frame ? 0 : 1;
        if (example.labels[i] == kNoLabel) continue;
        is_consistent &= !is_frame;
        ++chosen;
        in_first_half += i < 25 ? 1 : 0;
        masked += example.source[i] == roles.mask ? 1 : 0;
        kept += example.source[i] == original[i] ? 1 : 0;
        replacements.insert(example.source[i]);
      }
    }
    is_consistent &= data->example(record, 1).labels != data->example(record, 2).labels;
  }
  CHECK(is_consistent);
  REQUIRE(chosen > 50'000);  // so that each margin is over 4 standard deviations
  CHECK(chosen / candidates == Approx(0.2).margin(0.002));
  CHECK(masked / chosen == Approx(0.8).margin(0.008));
  CHECK(kept / chosen == Approx(0.1).margin(0.006));
  CHECK(in_first_half / chosen == Approx(0.5).margin(0.015));
  CHECK(replacements.size() > 4000);
  CHECK(*replacements.rbegin() < sample.tokenizer.vocabulary_size());
}

TEST_CASE("every masked example has a label, and one that cannot is counted") {
  Sample sample(kBert, {.task = &mlm_task(), .max_seq_length = 4, .mlm_probability = 0.001});
  const auto data = sample.load("a b\n\n\nc\n", "a.txt");
  CHECK(data->size() == 1);
  CHECK(data->label_count(0, 0) == 1);
  CHECK(sample.notes == Strings{"left out 3 of 11 tokens that fill no whole block of 4 (--max_seq_length)",
                                "left out 1 of 2 examples that have no token to predict"});
  CHECK_THROWS_WITH(sample.load("a\n", "a.txt"), has("nothing to train on") && has("lower --max_seq_length"));
  CHECK_THROWS_WITH(Sample(kGpt2, {&mlm_task()}).load("a\n", "a.txt"), has("needs a mask token"));
}

TEST_CASE("a causal block predicts each next token, from text or from pretokenized ids") {
  Sample sample(kGpt2, {.task = &clm_task(), .max_seq_length = 3});
  const auto data = sample.load(
      "{\"id\": 1, \"input_ids\": [5, 6, 0], \"attention_mask\": [1, 1, 0]}\n{\"input_ids\": [7, 8]}");
  CHECK(data->example(0, 0).source == Ids{5, 6, 7});
  CHECK(data->example(0, 0).labels == Ids{6, 7, kNoLabel});
  CHECK(data->label_count(0, 0) == 2);

  const auto first_block = [&](const std::string& bytes, const std::string& name) {
    return sample.tokenizer.decode(sample.load(bytes, name)->example(0, 0).source);
  };
  CHECK(first_block("a\r\nb c", "a.txt") == "a\nb");
  CHECK(first_block("id,Text\n1,a b c\n", "a.csv") == "a b c");
  CHECK(first_block("body,id\na b,1\n", "a.csv") == "a b");
  CHECK(sample.notes == Strings{"texts are from column \"body\""});
  sample.recipe.keep_linebreaks = false;
  CHECK(first_block("a\r\nb c", "a.txt") == "ab c");

  sample.selection.max_samples = 2;
  CHECK(sample.load(prose(100) + "\xFF is never reached", "a.txt")->size() == 2);
  CHECK(sample.notes.empty());
}

TEST_CASE("unread columns are listed once, and a pack keeps an example's own sequences apart") {
  const Recipe recipe{.task = &sft_task(), .max_seq_length = 9, .packing = true};
  const Sample sample(kGpt2, recipe);
  TokenWriter writer(sample.dir / "a.tokens", Audience());
  Collector collector(recipe, sample.tokenizer, Grouping::kPack, std::nullopt, writer);
  const SourcedRecord from{.source = std::make_shared<RecordSource>()};
  const Example one{.source = {1, 2}, .labels = {2, kNoLabel}};
  const Example two{.source = {1, 2, 3, 4}, .labels = {2, kNoLabel, 4, kNoLabel}, .lengths = {2, 2}};
  collector.add(from, {.examples = {one}, .unread = {"id", "source"}});
  collector.add(from, {.examples = {two}, .unread = {"source", "score"}});
  const std::vector<DataNote> notes = collector.finish();
  REQUIRE(notes.size() == 2);
  CHECK(notes[0].text == R"(did not read "id", "source" and "score")");
  CHECK(TokenFile(writer.finish(notes).partial_path()).example(0).lengths == std::vector<int64_t>{2, 2, 2});
}

TEST_CASE("the length defaults as in transformers' scripts, within the model's positions") {
  const std::optional<int64_t> none;
  const auto [task, given, positions, advised, length] =
      GENERATE_COPY(Catch::Generators::table<const Task*, std::optional<int64_t>, std::optional<int64_t>,
                                             std::optional<int64_t>, int64_t>({
          {&mlm_task(), none, 512, 512, 512},
          {&mlm_task(), none, 8192, 8192, 1024},
          {&mlm_task(), none, 512, none, 512},
          {&mlm_task(), 300, 512, 512, 300},
          {&mlm_task(), 600, 514, 512, 512},
          {&clm_task(), none, 8192, 2048, 2048},
          {&clm_task(), none, 4096, none, 1024},
          {&clm_task(), none, 128, 1024, 128},
          {&clm_task(), 4096, 2048, none, 2048},
          {&sft_task(), none, 8192, 8192, 1024},
          {&sft_task(), 8092, 8192, 1024, 8092},
          {&sft_task(), 2000, 1024, none, 1024},
      }));
  CHECK(task->sequence_length({.task = task, .max_seq_length = given}, positions, advised) == length);
}

}  // namespace
}  // namespace strain::test
