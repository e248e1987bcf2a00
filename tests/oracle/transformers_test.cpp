// Tests that transformers can load a model that strain has trained, and gets the same results from it.
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/oracle/training.h"
#include "tests/support/catch.h"
#include "tests/support/launch.h"

namespace strain::test {
namespace {

using nlohmann::json;

std::vector<std::string> lines_of(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

void check_export_of(const std::string& model, bool tied) {
  constexpr double kLearningRate = 1e-4;
  const std::string prefix = "summarize: ";
  const std::string new_tokens = "24";
  const std::string articles = source_dir() / "tests/oracle/articles.jsonl";
  const ScratchDir scratch;
  const std::string exported = scratch / "out";
  run_ok(mpirun(2) + strain_train() +
         Command{"--model_name_or_path", model, "--train_file", articles, "--source_prefix", prefix,
                 "--per_device_train_batch_size=2", "--zero_stage=2", "--offload=cpu", "--max_steps=1",
                 "--learning_rate", std::to_string(kLearningRate), "--output_dir", exported});
  const json theirs = json::parse(run_ok({python(), source_dir() / "tests/oracle/ask_transformers.py",
                                          exported, model, articles, prefix, new_tokens})
                                      .out);

  CHECK(theirs["loading_problems"] == json::array());
  CHECK(theirs["tied"] == tied);
  CHECK(theirs["scales_output"] == tied);
  // Adam's first update moves an element by at most the learning rate, and it moves some element of each
  // tensor by about that much. The factor of two allows for fp32's spacing, which is 6e-5 at the largest
  // weights.
  CHECK(theirs["least_change"].get<double>() > kLearningRate / 2);
  CHECK(theirs["greatest_change"].get<double>() < kLearningRate * 2);

  std::string texts;
  std::string quoted_texts;
  for (const std::string& line : lines_of(contents(articles))) {
    const json text = json::parse(line)["text"];
    texts += text.get<std::string>() + "\n";
    quoted_texts += text.dump() + "\n";
  }
  const Command use_export{"--model_name_or_path", exported, "--source_prefix", prefix};

  const Outcome generated =
      run_ok(strain("generate") + use_export + Command{"--max_new_tokens", new_tokens}, {.input = texts});
  CHECK(lines_of(generated.out) == theirs["summaries"].get<std::vector<std::string>>());

  const Outcome evaluated = run_ok(strain("evaluate") + use_export +
                                   Command{"--task=summarization", "--validation_file", articles,
                                           "--per_device_eval_batch_size=3", "--json"});
  CHECK(json::parse(evaluated.out)["loss"].get<double>() ==
        Approx(theirs["loss"].get<double>()).epsilon(1e-5));

  const Outcome tokenized =
      run_ok({build_dir() / "bin/strain", "tokenize", "--tokenizer_name", exported}, {.input = quoted_texts});
  json ids;
  for (const std::string& line : lines_of(tokenized.out)) ids.push_back(json::parse(line));
  CHECK(ids == theirs["ids"]);
  CHECK(ids == theirs["original_ids"]);
}

TEST_CASE("an exported t5-small loads in transformers and gives the same text, loss and tokens") {
  check_export_of(kT5Small, true);
}

TEST_CASE("an exported flan-t5-small gives the same answers in transformers, and keeps its untied head") {
  check_export_of("google/flan-t5-small", false);
}

}  // namespace
}  // namespace strain::test
