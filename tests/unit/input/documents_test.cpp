// Tests where documents end in clm, and which records are held out.
#include <fmt/format.h>

#include <set>

#include "tests/support/catch.h"
#include "tests/unit/input/sample.h"

namespace strain::test {
namespace {

// GPT-2's tokens "a", "b", "c", a line break, and its EOS.
constexpr int32_t kA = 64, kB = 65, kC = 66, kBreak = 198, kEos = 50256;

Ids all_tokens(const std::unique_ptr<Dataset>& data) {
  Ids ids;
  for (int64_t i = 0; i < data->size(); ++i) {
    const Ids source = data->example(i, 0).source;
    ids.insert(ids.end(), source.begin(), source.end());
  }
  return ids;
}

struct Documents : Sample {
  Documents() : Sample(kGpt2, {.task = &clm_task(), .max_seq_length = 2}) {}

  const std::string two = "{\"text\": \"a\"}\n{\"text\": \"b\"}\n";
};

TEST_CASE_METHOD(Documents, "one EOS follows each whole document, and no line of a text file") {
  CHECK(all_tokens(load(two)) == Ids{kA, kEos, kB, kEos});
  CHECK(notes.empty());
  CHECK(all_tokens(load(R"(["a", "", "b"])", "a.json")) == Ids{kA, kEos, kB, kEos});
  CHECK(all_tokens(load("text\na\nb\n", "a.csv")) == Ids{kA, kEos, kB, kEos});
  CHECK(all_tokens(load(R"(["a<|endoftext|>", "b<|endoftext|>\n", "c\n"])", "a.json")) ==
        Ids{kA, kEos, kB, kEos, kBreak, kC, kBreak, kEos});
  CHECK(all_tokens(load("a\nb\n", "a.txt")) == Ids{kA, kBreak, kB, kBreak});
  CHECK(all_tokens(load(R"({"input_ids": [64]} {"input_ids": [65]})")) == Ids{kA, kB});

  recipe.separate_documents = false;
  CHECK(all_tokens(load(two)) == Ids{kA, kB});
  recipe = {.task = &clm_task(), .max_seq_length = 9, .line_by_line = true};
  CHECK(all_tokens(load(R"(["a\n", "b\n"])", "a.json")) == Ids{kA, kBreak, kB, kBreak});
}

TEST_CASE("no EOS is added if the tokenizer adds its own marker, and a tokenizer with no EOS is noted") {
  const Recipe recipe{.task = &clm_task(), .max_seq_length = 2};
  Sample marking(kT5, recipe);
  CHECK(all_tokens(marking.load(R"(["one", "two"])", "a.json")) == Ids{80, 1, 192, 1});

  const ScratchDir folder;
  folder.write("tokenizer.json", contents(tokenizer_of(kGpt2) / "tokenizer.json"));
  folder.write("tokenizer_config.json", R"({"tokenizer_class": "PreTrainedTokenizerFast"})");
  Sample endless(folder.path(), recipe);
  CHECK(all_tokens(endless.load(R"(["a", "b"])", "a.json")) == Ids{kA, kB});
  CHECK(endless.notes ==
        Strings{
            "put nothing after 2 of 2 documents, since the tokenizer has no EOS token, the first on line 1"});
}

// The values are those that release 0.1 records in its checkpoints for these files.
TEST_CASE_METHOD(Documents, "examples that are unchanged keep the fingerprint that old checkpoints hold") {
  std::string lines, records;
  for (int i = 0; i < 100; ++i) {
    lines += fmt::format("line {} of the text\n", i);
    records += fmt::format("{{\"text\": \"document {} of the set\"}}\n", i);
  }
  recipe.max_seq_length = 16;
  selection.held_out_percent = 5;
  load(lines, "a.txt");
  CHECK(fingerprint == "e63334fe4023bb22340cb43a3c95bbfd");
  load(records);
  CHECK(fingerprint != "020cb837942826fc3f1f03477d0b4c09");
  recipe.separate_documents = false;
  load();
  CHECK(fingerprint == "020cb837942826fc3f1f03477d0b4c09");
}

TEST_CASE_METHOD(Documents,
                 "pretokenized records whose columns select tokens are refused, unless they select all") {
  const auto with = [](const std::string& more) {
    return R"({"input_ids": [64, 65, 0], "attention_mask": [1, 1, 0], )" + more + "}";
  };
  for (const char* more :
       {R"("labels": [64, 65, -100])", R"("loss_mask": [true, true, false])", R"("label": 3)"}) {
    CHECK(all_tokens(load(with(more))) == Ids{kA, kB});
  }
  CHECK_THROWS_WITH(load(with(R"("labels": [-100, 65, -100])")),
                    has("line 1: column \"labels\" seems to say"));
  CHECK_THROWS_WITH(load(with(R"("weights": [1, 0.5, 1])")), has("--ignore_columns \"weights\""));
  recipe.ignore_columns = {"weights"};
  CHECK(all_tokens(load()) == Ids{kA, kB});
}

TEST_CASE_METHOD(Documents, "a choice about line breaks that cannot apply is noted") {
  load(two);
  recipe.keep_linebreaks = true;
  load();
  CHECK_THAT(notes.at(0), has("2 of 2 records") && has("--keep_linebreaks is only for text files"));
}

// Each record gives one example of two ids: the number of its file, and its own number in that file.
struct Shares : Sample {
  Shares() : Sample(kGpt2, {.task = GENERATE(&clm_task(), &sft_task()), .max_seq_length = 2}) {}

  void write_files(const std::vector<int>& sizes) {
    selection.files.clear();
    for (size_t file = 0; file < sizes.size(); ++file) {
      std::string bytes;
      for (int i = 0; i < sizes[file]; ++i) bytes += fmt::format("{{\"input_ids\": [{}, {}]}}\n", file, i);
      selection.files.emplace_back(dir.write(fmt::format("{}.jsonl", file), bytes));
    }
  }

  std::vector<Ids> side(bool is_held_out) {
    selection.is_held_out = is_held_out;
    const auto data = load();
    std::vector<Ids> records(data->size());
    for (int64_t i = 0; i < data->size(); ++i) records[i] = data->example(i, 0).source;
    return records;
  }
};

TEST_CASE_METHOD(Shares, "a share is held out of every file, and no record is on both sides") {
  selection.held_out_percent = 10;
  write_files({20, 0, 10, 30});
  CHECK(side(true) == std::vector<Ids>{{0, 0}, {0, 1}, {2, 0}, {3, 0}, {3, 1}, {3, 2}});
  CHECK(side(false).size() == 54);
  CHECK(notes.at(0) ==
        "6 of 60 records are held out, from the start of each file (--validation_split_percentage 10)");

  write_files(std::vector(100, 3));
  // A file that is named again, or copied, must not be divided in another way.
  for (size_t file = 0; file < 7; ++file) {
    selection.files.emplace_back(
        dir.write(fmt::format("copy{}.jsonl", file), contents(selection.files[file + 2])));
  }
  const std::vector<Ids> held_out = side(true), train = side(false);
  std::set<Ids> distinct(held_out.begin(), held_out.end());
  CHECK(distinct.size() == 30);
  CHECK(held_out.size() + train.size() == 321);
  CHECK(std::ranges::none_of(train, [&](const Ids& record) { return distinct.contains(record); }));
}

TEST_CASE_METHOD(Shares, "a limit on the held-out samples takes some from every file") {
  selection.held_out_percent = 10;
  selection.max_samples = 4;
  write_files({40, 20, 20});
  CHECK(side(true) == std::vector<Ids>{{0, 0}, {0, 2}, {1, 0}, {2, 0}});
  CHECK(side(false) == std::vector<Ids>{{0, 4}, {0, 5}, {0, 6}, {0, 7}});
  selection.max_samples = 9;
  CHECK(side(true).size() == 8);
  selection.max_samples = 2;
  write_files({40});
  CHECK(side(true) == std::vector<Ids>{{0, 0}, {0, 1}});
}

}  // namespace
}  // namespace strain::test
