// Tests strain preview, with a tokenizer that has one token for each byte.
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {
namespace {

using nlohmann::json;

// A model's folder with no weights.
class Preview : public ScratchDir {
 public:
  Preview() {
    std::filesystem::copy(source_dir() / "tests/checkpoint/first-release/bytes", path() / "model");
    write("model/config.json",
          R"({"model_type": "llama", "vocab_size": 257, "hidden_size": 4, "intermediate_size": 4,
                                   "num_hidden_layers": 1, "num_attention_heads": 1})");
  }

  Command flags(const std::string& records) const {
    return {"--train_file", write("records.jsonl", records), "--data_cache_dir", *this / "cache"};
  }

  Outcome show(const std::string& records, const Command& more) const {
    return run(Command{build_dir() / "bin/strain", "preview", "--model_name_or_path", *this / "model"} +
               flags(records) + more);
  }
};

std::vector<json> json_lines(const std::string& text) {
  std::istringstream lines(text);
  std::vector<json> all;
  for (std::string line; std::getline(lines, line);) all.push_back(json::parse(line));
  return all;
}

// "a" is token 64, "b" is 65, and so on. The EOS token is 256.
constexpr const char* kPairs = R"({"prompt": "ab", "completion": "c", "source": "x"}
{"prompt": "d", "completion": "ef"}
{"prompt": "a", "completion": "a"}
{"prompt": "b", "completion": "\u001b[2J"})";

TEST_CASE("a preview marks the learned tokens of the first examples, and gives the spread of lengths") {
  const Outcome outcome = Preview().show(kPairs, {"--task=sft"});
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, has("--- example 1: 4 tokens, 2 learned\nab⟦c</s>⟧\n") && has("\nd⟦ef</s>⟧\n") &&
                              !has("example 4") && has("4 examples, 17 tokens, of which 12 are learned") &&
                              has("shortest 3, median 4, 90% up to 6, 99% up to 6, longest 6"));
  CHECK_THAT(outcome.err, has("\"source\""));
  CHECK_THAT(Preview().show(kPairs, {"--task=sft", "--examples=9"}).out, has("b⟦\\x1b[2J</s>⟧"));
}

TEST_CASE("a preview in JSON has every example, with transformers' labels") {
  const Preview preview;
  const std::vector<json> pairs = json_lines(preview.show(kPairs, {"--task=sft", "--json"}).out);
  REQUIRE(pairs.size() == 4);
  CHECK(pairs[0] == R"({"input_ids": [64, 65, 66, 256], "labels": [-100, -100, 66, 256]})"_json);
  CHECK(json_lines(preview.show(kPairs, {"--task=sft", "--json", "--max_length=3", "--examples=2"}).out) ==
        R"([{"input_ids": [64, 65, 66], "labels": [-100, -100, 66]},
            {"input_ids": [67, 68, 69], "labels": [-100, 68, 69]}])"_json.get<std::vector<json>>());
  CHECK(json::parse(
            preview
                .show(R"({"input_ids": [1, 2]} {"input_ids": [3, 4]})", {"--task=sft", "--json", "--packing"})
                .out) ==
        R"({"input_ids": [1, 2, 3, 4], "labels": [-100, 2, -100, 4], "seq_lengths": [2, 2]})"_json);
  const Command blocks{"--task=clm", "--json", "--block_size=5", "--validation_split_percentage=0"};
  CHECK(json::parse(preview.show("{\"text\": \"ab\"}\n{\"text\": \"cd\"}", blocks).out) ==
        R"({"input_ids": [64, 65, 256, 66, 67], "labels": [-100, 65, 256, 66, 67]})"_json);
}

TEST_CASE("a preview shows the tokens that mlm hides, and a summary apart from its text") {
  const Preview preview;
  preview.write("model/tokenizer_config.json", R"({"mask_token": "</s>", "pad_token": "</s>"})");
  preview.write("model/config.json", R"({"model_type": "bert"})");
  CHECK_THAT(preview
                 .show(R"({"text": "aaaaaaaa"})", {"--task=mlm", "--line_by_line", "--mlm_probability=1",
                                                   "--validation_split_percentage=0"})
                 .out,
             has("⟦</s>→a⟧"));
  preview.write("model/config.json", R"({"model_type": "t5"})");
  const std::string article = R"({"text": "abc", "summary": "d"})";
  CHECK_THAT(preview.show(article, {"--task=summarization"}).out, has("abc\n⟦d⟧"));
  CHECK(json::parse(preview.show(article, {"--task=summarization", "--json"}).out) ==
        R"({"input_ids": [64, 65, 66], "labels": [67]})"_json);
}

TEST_CASE("a preview refuses what training refuses, and fills the cache that training reads") {
  const Preview preview;
  const Outcome refused = preview.show(std::string(kPairs) + "\n{\"prompt\": 1}", {"--task=sft"});
  CHECK((refused.status == 1 && refused.out.empty()));
  CHECK_THAT(refused.err, has("records.jsonl") && has("line 5"));

  const auto cached = [&] {
    std::map<std::string, std::filesystem::file_time_type> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(preview / "cache")) {
      if (entry.is_regular_file()) files[entry.path()] = entry.last_write_time();
    }
    return files;
  };
  const Command flags = preview.flags(kPairs) +
                        Command{"--task=sft",      "--config_name", preview / "model", "--tokenizer_name",
                                preview / "model", "--output_dir",  preview / "out",   "--max_steps=1"};
  run_ok(Command{build_dir() / "bin/strain", "preview"} + flags);
  const auto before = cached();
  CHECK_FALSE((before.empty() || std::filesystem::exists(preview / "out")));
  run_ok(Command{build_dir() / "bin/strain", "train", "--use_cpu"} + flags);
  CHECK((cached() == before));
}

}  // namespace
}  // namespace strain::test
