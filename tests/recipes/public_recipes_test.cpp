// Trains the Alignment Handbook's recipes, which are in STRAIN_CORPUS/recipes, on a tiny model.
#include <cmath>

#include "tests/recipes/workspace.h"

namespace strain::test {
namespace {

// The command line gives only the task, the model, the data, the output folder, the length of the run,
// --report_to and --push_to_hub.
void train_public_recipes(const std::vector<std::string>& names) {
  const std::filesystem::path recipes = corpus_dir() / "recipes";
  const RecipeWorkspace folder;
  const std::string question = R"({"role": "user", "content": "Which?"})";
  const auto answered = [&](const char* answer) {
    return fmt::format(R"([{}, {{"role": "assistant", "content": "{}"}}])", question, answer);
  };
  folder.write("sft.jsonl", fmt::format(R"({{"messages": {}}})", answered("That one.")));
  folder.write("dpo.jsonl",
               fmt::format(R"({{"chosen": {}, "rejected": {}}})", answered("That one."), answered("No.")));
  folder.succeed("train --max_steps 1 --output_dir tiny", "train_file: sft.jsonl\nchat_template: chatml\n");

  for (const std::string& name : names) {
    const std::string task = name.find("dpo") == std::string::npos ? "sft" : "dpo";
    const Outcome outcome =
        folder.strain({"train", "--config", recipes / (name + ".yaml"), "--task", task,
                       "--model_name_or_path", "tiny", "--train_file", task + ".jsonl", "--output_dir", name,
                       "--max_steps", "2", "--report_to", "none", "--push_to_hub", "false"});
    CAPTURE(name, outcome.err);
    CHECK(outcome.status == 0);
    if (outcome.status != 0) continue;
    CHECK(occurrences(outcome.err, "cannot change the result") == 1);
    CHECK(folder.log(name + "/metrics.jsonl").back()["step"] == 2);
    CHECK(std::isfinite(folder.losses(name).back()));
    const bool is_adapter = name.ends_with("qlora");
    CHECK(std::filesystem::exists(folder.path() / name /
                                  (is_adapter ? "adapter_model.safetensors" : "model.safetensors")));
  }
}

TEST_CASE("the public recipes for supervised fine-tuning train unchanged") {
  train_public_recipes({"constitutional-ai-sft-anthropic", "smollm-sft", "smollm2-sft-smol",
                        "smollm3-sft-mid", "smollm3-sft-sft", "zephyr-7b-beta-sft-full",
                        "zephyr-7b-gemma-sft-full"});
}

TEST_CASE("the public recipes for DPO train unchanged") {
  train_public_recipes({"smollm2-dpo", "smollm3-dpo-apo", "zephyr-7b-beta-dpo-full"});
}

TEST_CASE("the public recipes for QLoRA train unchanged") {
  train_public_recipes({"zephyr-7b-beta-sft-qlora", "zephyr-7b-beta-dpo-qlora"});
}

}  // namespace
}  // namespace strain::test
