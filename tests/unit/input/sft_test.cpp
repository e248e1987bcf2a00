#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "tests/support/catch.h"
#include "tests/unit/input/sample.h"

namespace strain::test {
namespace {

using nlohmann::json;

struct Chats : Sample {
  Chats() : Sample(kSmol, {&sft_task()}) {}

  void check_against_transformers(const std::filesystem::path& file) {
    selection.files = {file};
    const auto data = load();
    const auto expected = json::parse(ask_oracle({"chat_examples", file, tokenizer_of(kSmol)}))
                              .get<std::vector<std::pair<Ids, Ids>>>();
    REQUIRE(data->size() == std::ssize(expected));
    for (int64_t i = 0; i < data->size(); ++i) {
      auto [ids, labels] = expected[i];
      std::rotate(labels.begin(), labels.begin() + 1, labels.end());
      REQUIRE(data->example(i, 0).source == ids);
      REQUIRE(data->example(i, 0).labels == labels);
      REQUIRE(data->label_count(i, 0) == std::ssize(labels) - std::ranges::count(labels, kNoLabel));
    }
  }
};

TEST_CASE_METHOD(Chats,
                 "ids and labels are those of transformers' chat template, with loss on answers only") {
  const auto turn = [](const char* role, const char* content) {
    return json{{"role", role}, {"content", content}};
  };
  const json one{{"messages", {turn("user", "Who met?"), turn("assistant", "The council.")}}};
  const json two{{"messages",
                  {turn("system", "Be brief."), turn("user", "한국어?"), turn("assistant", "네 😀"),
                   turn("user", "And\nthen?"), turn("assistant", "No more.")}}};
  check_against_transformers(dir.write("a.jsonl", one.dump() + "\n" + two.dump()));
}

TEST_CASE_METHOD(Chats, "the corpus's conversations have transformers' ids and labels", "[full]") {
  check_against_transformers(corpus_dir() / "text/sft/messages-multiturn.jsonl");
}

TEST_CASE_METHOD(Chats, "every record of the corpus's instruction files gives its example") {
  recipe.max_seq_length = 8192;
  for (const auto& [name, count] : std::map<std::string, int64_t>{{"alpaca-style-rasbt.json", 1100},
                                                                  {"self-instruct-seed-tasks.jsonl", 175},
                                                                  {"sharegpt-fastchat-dummy.json", 500}}) {
    selection.files = {corpus_dir() / "text/sft" / name};
    CHECK(load()->size() == count);
    CHECK(notes.size() == (name.starts_with("alpaca") ? 0 : 1));
    for (const std::string& note : notes) CHECK_THAT(note, has("did not read \"id\""));
  }
}

TEST_CASE_METHOD(Chats, "conversations in a CSV file give the same examples as in JSON") {
  load(R"({"input": "Who, then?", "answer": "7"})");
  const std::string expected = fingerprint;
  for (const char* table : {"Chats;\r\n Input;ANSWER;history\r\nWho, then?;7;",
                            "Messages\n\"[{\"\"role\"\": \"\"user\"\", \"\"content\"\": \"\"Who, then?\"\"},"
                            " {\"\"role\"\": \"\"assistant\"\", \"\"content\"\": 7}]\"\n"}) {
    load(table, "a.csv");
    CHECK(fingerprint == expected);
  }
  CHECK_THROWS_WITH(load("a,b\nc,d\n", "a.csv"), has("a.csv, line 2: the record holds no prompt and answer"));
}

TEST_CASE_METHOD(Chats, "a field is listed once or refused, in whichever record it first appears") {
  const std::string plain = "{\"prompt\": \"a\", \"completion\": \"b\"}\n";
  const auto with = [&](const std::string& field) { return '{' + field + ", " + plain.substr(1); };
  load(plain + with("\"source\": 1") + with("\"source\": 2, \"constraints\": 3"));
  REQUIRE(notes.size() == 1);
  CHECK_THAT(notes.front(), has("did not read \"source\" and \"constraints\""));
  CHECK_THROWS_WITH(load(plain + plain + with("\"label\": false")),
                    has("train.jsonl, line 3: \"label\" looks like a verdict on the answer"));
}

TEST_CASE_METHOD(Chats, "pretokenized records keep their labels and lose their padding") {
  const auto data =
      load(R"({"input_ids": [5, 6, 7, 0], "labels": [-100, -100, 9, 0], "attention_mask": [1, 1, 1, 0]}
                            {"input_ids": [5, 6, 7]}
                            {"input_ids": [5, 6, 7], "completion_mask": [0, 1, 0]})");
  CHECK(data->example(0, 0).source == Ids{5, 6, 7});
  CHECK(data->example(0, 0).labels == Ids{kNoLabel, 9, kNoLabel});
  CHECK(data->example(1, 0).labels == Ids{6, 7, kNoLabel});
  CHECK(data->example(2, 0).labels == Ids{6, kNoLabel, kNoLabel});
  for (const auto& [bytes, message] : std::vector<std::pair<std::string, std::string>>{
           {R"({"input_ids": [5, 49152]})", "the token id 49152 is not in the model's vocabulary of 49152"},
           {R"({"input_ids": [-100, 5]})", "the token id -100"},
           {R"({"input_ids": [5, 6], "labels": [5, -1]})", "the token id -1"},
           {R"({"input_ids": [5, 4294967301]})",
            "column \"input_ids\" holds \"4294967301\", which is not a token id"},
           {R"({"input_ids": [5, 1.5]})", "column \"input_ids\" holds \"1.5\""},
           {R"({"input_ids": "5 6"})", "column \"input_ids\" is not a list of numbers"},
           {R"({"input_ids": [5, 6], "labels": [6]})",
            "column \"labels\" has 1 numbers, and \"input_ids\" has 2"},
       }) {
    CHECK_THROWS_WITH(load(bytes), has("train.jsonl, line 1: " + message));
  }
}

TEST_CASE_METHOD(
    Chats, "examples that truncation leaves without labels are counted, and a set of only those refused") {
  const std::string late = "{\"input_ids\": [1, 2, 3, 4], \"labels\": [-100, -100, -100, 4]}\n";
  recipe.max_seq_length = 3;
  const auto data = load(late + "{\"input_ids\": [1, 2, 3, 4]}\n{\"input_ids\": [1]}\n" + late);
  CHECK(data->size() == 1);
  CHECK(data->example(0, 0).labels == Ids{2, 3, kNoLabel});
  CHECK(notes == Strings{"cut 1 of 4 examples to 3 tokens (--max_seq_length), the first on line 2",
                         "left out 1 of 4 examples that have no labels, the first on line 3",
                         "left out 2 of 4 examples that have no labels within 3 tokens (--max_seq_length), "
                         "the first on line 1"});
  CHECK_THROWS_WITH(load(late),
                    has("nothing to train on: left out 1 of 1 examples") && has("raise --max_seq_length"));
}

TEST_CASE_METHOD(Chats, "packs hold each example once and whole, and no label reaches into the next") {
  std::mt19937 random(0);
  std::string bytes;
  std::vector<Ids> originals;
  for (int32_t first = 0; first < 2500; ++first) {
    Ids& ids = originals.emplace_back(2 + random() % 40);
    std::iota(ids.begin(), ids.end(), first);
    bytes += json{{"input_ids", ids}}.dump();
  }
  recipe.max_seq_length = 64;
  recipe.packing = true;
  const auto data = load(bytes);
  std::vector<Ids> found;
  for (int64_t i = 0; i < data->size(); ++i) {
    const Example pack = data->example(i, 0);
    Ids labels;
    auto start = pack.source.begin();
    for (const int64_t length : pack.lengths) {
      found.emplace_back(start, start + length);
      labels.insert(labels.end(), start + 1, start + length);
      labels.push_back(kNoLabel);
      start += length;
    }
    REQUIRE(pack.labels == labels);
    REQUIRE(std::ssize(labels) == data->extent(i).source);
  }
  std::ranges::sort(found);
  CHECK((found == originals));
  CHECK(data->length_stats().longest.source == 64);
  CHECK(data->length_stats().mean.source >= 62);
  CHECK(notes ==
        Strings{"packed 2500 examples into " + std::to_string(data->size()) + " of up to 64 tokens"});
  selection.is_held_out = true;
  CHECK(load()->size() == 2500);
}

}  // namespace
}  // namespace strain::test
