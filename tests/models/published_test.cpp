// Runs published models that are too large for a check of every gradient in fp64, as a user would run them.
#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

// Together these download 14 GB, and each takes up to 13 GB of memory.
TEST_CASE("Trained models have transformers' loss on a conversation, and write the same text", "[full]") {
  const std::string name = GENERATE("allenai/OLMo-2-0425-1B-Instruct", "ibm-granite/granite-3.3-2b-instruct",
                                    "HuggingFaceTB/SmolLM3-3B");
  CAPTURE(name);
  const ScratchDir dir;
  const std::string chat =
      dir.write("chat.jsonl",
                R"({"messages": [{"role": "user", "content": "What does sbatch do?"}, {"role": "assistant", )"
                R"("content": "It submits a script to Slurm, which runs it when nodes are free."}]})");
  const auto strain = [&](const char* command, const Command& flags) {
    return run_ok(Command{build_dir() / "bin/strain", command, "--model_name_or_path=" + name, "--use_cpu"} +
                  flags)
        .out;
  };
  const Command data{"--task=sft", "--json", "--data_cache_dir=" + dir / "tokens"};
  const std::string example = strain("preview", data + Command{"--train_file=" + chat});
  const auto expected = nlohmann::json::parse(
      run_ok({python(), "-B", source_dir() / "tests/models/published.py", name, example}).out);

  const auto scores = nlohmann::json::parse(strain("evaluate", data + Command{"--validation_file=" + chat}));
  CHECK(scores.at("loss").get<double>() == Approx(expected.at("loss").get<double>()).epsilon(1e-5));
  const std::string text = strain("generate", {"--task=clm", "--prompt=The capital of France is",
                                               "--max_new_tokens=6", "--do_sample=false", "--json"});
  CHECK(nlohmann::json::parse(text) == expected.at("text"));
}

}  // namespace strain::test
