// Tests output folders that the first release wrote. first-release/make.py has the commands that made them.
#include <fmt/core.h>

#include "tests/checkpoint/runs.h"
#include "tests/support/catch.h"
#include "tests/support/launch.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

class FirstRelease : public Runs {
 public:
  FirstRelease() {
    fs::copy(source_dir() / "tests/checkpoint/first-release", path() / "stored", fs::copy_options::recursive);
  }

  Outcome resume(const std::string& name, const Command& more, const Command& launcher = {}) const {
    const Command of_task =
        name != "tools" ? Command{"--task=clm", "--block_size=16", "--train_file=documents.jsonl",
                                  "--validation_file=documents.jsonl"}
                        : Command{"--task=sft", "--chat_template=qwen2.5", "--train_file=tools.jsonl"};
    const std::string shape =
        "--config_overrides=hidden_size=4,intermediate_size=4,num_hidden_layers=1,num_attention_heads=1,"
        "vocab_size=257,tie_word_embeddings=true";
    return run(launcher +
               Command{"env", "-C", *this / "stored", build_dir() / "bin/strain", "train", "--use_cpu",
                       "--model_type=llama", "--tokenizer_name=bytes", "--max_steps=4",
                       "--learning_rate=0.01", "--logging_steps=1", "--lr_scheduler_type=constant",
                       "--per_device_train_batch_size=2", shape, "--output_dir", name, "--data_cache_dir",
                       *this / "cache"} +
               of_task + more);
  }
};

TEST_CASE(
    "a first-release run whose tokens have changed names the change, and resumes once that is accepted") {
  const FirstRelease runs;
  const auto [name, change] =
      GENERATE(table<std::string, std::string>({{"clm", "ends each document with the EOS token"},
                                                {"tools", "keeps the key order and numbers of JSON"}}));
  const std::string folder = "stored/" + name;
  const auto before = runs.files(folder);
  const Outcome refused = runs.resume(name, {});
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err,
             has("the training data was") && has(change) && has("--accept_changes") && !has("config.json"));
  CHECK(runs.files(folder) == before);

  const Outcome accepted = runs.resume(name, {"--accept_changes"});
  INFO(accepted.err);
  REQUIRE(accepted.status == 0);
  CHECK_THAT(accepted.out, has("after step 2, from"));
  CHECK(runs.metrics(folder).size() == 4);
  CHECK(runs.files(folder).at("model.safetensors") != before.at("model.safetensors"));
}

TEST_CASE("a first-release run with unchanged tokens counts as finished, resumes, and can be overwritten") {
  const FirstRelease runs;
  const Command as_before{"--separate_documents=false"};
  const auto before = runs.files("stored/clm");
  CHECK_THAT(runs.resume("clm", as_before + Command{"--max_steps=2"}).out, has("already finished"));
  CHECK(runs.files("stored/clm") == before);
  const Outcome outcome =
      runs.resume("clm", as_before + Command{GENERATE("--max_steps=4", "--overwrite_output_dir")});
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK(runs.metrics("stored/clm").size() == 4);
}

// The stored scale is 256. That release did not also multiply the loss by the number of ranks.
TEST_CASE("a first-release fp16 run resumes with an equivalent loss scale") {
  const FirstRelease runs;
  const int ranks = GENERATE(1, 2);
  const Outcome outcome =
      runs.resume("fp16", {"--separate_documents=false", "--deepspeed=fp16.json"}, mpirun(ranks));
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK_THAT(outcome.out, has("after step 2, from"));
  CHECK_THAT(runs.metrics("stored/fp16").back().exact,
             has(fmt::format(R"("loss_scale":{}.0)", 256 / ranks)) && has(R"("skipped":false)"));
}

TEST_CASE("a run refuses to replace a file that the user has added or edited in a first-release folder") {
  const FirstRelease runs;
  const std::string name = GENERATE("vocab.txt", "config.json", "model.safetensors");
  runs.write("stored/clm/" + name, "{}");
  CHECK_THAT(runs.resume("clm", {"--overwrite_output_dir"}).err,
             has(name + ": strain has no record of writing it"));
}

TEST_CASE("a first-release folder with no checkpoints can be overwritten by another model") {
  const FirstRelease runs;
  const fs::path folder = runs / "stored/tools";
  fs::remove_all(folder / "checkpoint-2");
  // Git does not store modification times, so they are set here. That release wrote its weights first and its
  // results last.
  const auto now = fs::file_time_type::clock::now();
  for (const fs::path& file : fs::directory_iterator(folder)) {
    const std::string name = file.filename();
    fs::last_write_time(file, now - std::chrono::seconds(name == "model.safetensors"      ? 30
                                                         : name.ends_with("results.json") ? 10
                                                                                          : 20));
  }
  const Command other{"--overwrite_output_dir", "--add_tokens=new"};
  runs.write("stored/tools/merges.txt", "mine");
  CHECK_THAT(runs.resume("tools", other).err, has("merges.txt: strain has no record"));
  fs::remove(folder / "merges.txt");
  CHECK(runs.resume("tools", other).status == 0);
}

}  // namespace
}  // namespace strain::test
