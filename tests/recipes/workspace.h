// A folder in which strain runs recipes on a tiny Llama, whose tokenizer has one token for each byte.
#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/json_lines.h"
#include "tests/support/process.h"
#include "trainer/config/words.h"

namespace strain::test {

class RecipeWorkspace : public ScratchDir {
 public:
  // These keys train the model from random weights, and name no data.
  static constexpr const char* kBase =
      "task: sft\nconfig_name: model\ntokenizer_name: model\nuse_cpu: true\nlogging_steps: 1\noutput_dir: "
      "out\n";

  RecipeWorkspace() {
    std::filesystem::copy(source_dir() / "tests/checkpoint/first-release/bytes", path() / "model");
    write("model/config.json",
          R"({"model_type": "llama", "vocab_size": 257, "hidden_size": 32, "intermediate_size": 64,
        "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.2, "max_position_embeddings": 2048})");
  }

  // Writes records whose texts are the letter and their number: "a0", "a1" and so on.
  void write_texts(const std::string& file, char letter, int count,
                   const std::string& more_columns = "") const {
    std::string records;
    for (int i = 0; i < count; ++i)
      records += fmt::format(R"({{"text": "{}{}"{}}})", letter, i, more_columns) + '\n';
    write(file, records);
  }

  Outcome strain(const Command& arguments, const Command& launcher = {}) const {
    return run(launcher +
               Command{"env", "-C", path(), "OMP_NUM_THREADS=1", "STRAIN_DATA_CACHE=cache",
                       "HF_HUB_OFFLINE=1", build_dir() / "bin/strain"} +
               arguments);
  }

  // Runs a command with the recipe kBase + `keys`. `words` are the command and its flags, with spaces between
  // them.
  Outcome attempt(const std::string& words, const std::string& keys, const Command& launcher = {}) const {
    write("recipe.yaml", kBase + keys);
    return strain(config::split(words) + Command{"--config", "recipe.yaml"}, launcher);
  }

  Outcome succeed(const std::string& words, const std::string& keys, const Command& launcher = {}) const {
    const Outcome outcome = attempt(words, keys, launcher);
    CAPTURE(words, keys, outcome.err);
    REQUIRE(outcome.status == 0);
    return outcome;
  }

  // Returns the texts of the training examples, in order.
  std::vector<std::string> training_texts(const std::string& keys) const {
    std::vector<std::string> texts;
    for (const nlohmann::json& example : parse_json_lines(succeed("preview --json", keys).out)) {
      texts.emplace_back();
      // The printable characters have the first ids, in the order of ASCII.
      for (const int id : example["input_ids"]) {
        if (id < 94) texts.back() += static_cast<char>('!' + id);
      }
    }
    return texts;
  }

  std::vector<nlohmann::json> log(const std::string& file) const {
    return parse_json_lines(contents(*this / file));
  }

  std::vector<double> losses(const std::string& output) const {
    std::vector<double> all;
    for (const nlohmann::json& step : log(output + "/metrics.jsonl")) all.push_back(step["loss"]);
    return all;
  }
};

}  // namespace strain::test
