// Runs the commands in the documents on a real Slurm cluster, exactly as they are written.
#include <sstream>

#include "tests/cluster/cluster.h"
#include "tests/oracle/training.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

// Returns the page's shell code blocks that come before the line `last_line`.
std::vector<std::string> shell_blocks(const std::string& page, const std::string& last_line = "-") {
  std::istringstream lines(contents(source_dir() / page));
  std::vector<std::string> blocks;
  for (std::string line; std::getline(lines, line) && line != last_line;) {
    if (line != "```sh") continue;
    blocks.emplace_back();
    while (std::getline(lines, line) && line != "```") blocks.back() += line + '\n';
  }
  return blocks;
}

// Plays a user who follows the documents in a home folder. A local folder takes precedence over a hub name,
// so the models can be small ones here. The cluster's GPUs are fake, so the `strain` on the PATH adds
// --use_cpu.
class Reader {
 public:
  Reader() {
    fs::create_directory(home / "google-t5");
    fs::rename(make_small_t5(home, 0), home / "google-t5/t5-base");
    home.write("news.jsonl", records(16));
    home.write("held-out.jsonl", records(3));
    for (const char* name : {"ds.json", "requeue.sbatch"})
      fs::copy(source_dir() / "sbatch" / name, home / name);
    home.write("train.py", "import os\nos.write(1, '{RANK}/{WORLD_SIZE} '.format(**os.environ).encode())\n");
    const std::string wrapper = home.write("bin/strain", R"(#!/bin/sh
        case $1 in train | evaluate | generate) set -- "$@" --use_cpu ;; esac
        exec "$REAL_STRAIN" "$@")");
    fs::permissions(wrapper, fs::perms::owner_exec, fs::perm_options::add);
  }

  // Runs a block in the shell, waits for any job that it has submitted, and returns its output.
  std::string types(const std::string& block) const {
    const std::string path =
        home / "bin:" + fs::path(python()).parent_path().string() + ":" + std::getenv("PATH");
    const std::string wait = R"sh(while [ -n "$(squeue --noheader)" ]; do sleep 0.2; done)sh";
    const RunOptions options{.environment = {{"PATH", path},
                                             {"REAL_STRAIN", build_dir() / "bin/strain"},
                                             {"HF_HUB_OFFLINE", "1"}}};
    return cluster_.run_ok({"env", "--chdir", home.path(), "sh", "-ec", block + wait}, options).out;
  }

  ScratchDir home;

 private:
  Cluster cluster_;
};

TEST_CASE("the README's jobs run as they are written") {
  const std::vector<std::string> blocks = shell_blocks("README.md", "## Install and try it");
  REQUIRE(blocks.size() == 2);
  const Reader reader;
  CHECK_THAT(reader.types(blocks[0]), has("0/8 ") && has("7/8 "));

  fs::copy(source_dir() / "sbatch/lora.yaml", reader.home.path());
  fs::copy(source_dir() / "docs/examples", reader.home.path(),
           fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  run_ok(
      strain("train") +
      Command{
          "--task=sft", "--model_type=llama", "--tokenizer_name", kSmolLm2, "--max_steps=1",
          "--config_overrides=hidden_size=16,intermediate_size=32,num_hidden_layers=1,num_attention_heads=2",
          "--train_file", reader.home / "chats.jsonl", "--output_dir", reader.home / kSmolLm2});
  CHECK_THAT(reader.types(blocks[1]), has("ranks   8 on") && has("LoRA of rank 16"));
  CHECK(fs::exists(reader.home / "chat-adapter/adapter_model.safetensors"));
}

TEST_CASE("the cluster guide leads from a download to an exported model", "[full]") {
  const Reader reader;
  std::string output;
  for (const std::string& block : shell_blocks("docs/train-on-a-cluster.md")) output += reader.types(block);
  CHECK_THAT(output, has("--mem=") && has("rougeL"));
  CHECK(fs::exists(reader.home / "summarizer/runs"));
  CHECK(fs::exists(reader.home / "summarizer-bf16/model.safetensors"));
}

}  // namespace
}  // namespace strain::test
