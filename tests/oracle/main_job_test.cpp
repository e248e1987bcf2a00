// Runs sbatch/summarize.sbatch on a real two-node Slurm cluster.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

#include "tests/cluster/cluster.h"
#include "tests/oracle/training.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

struct FinishedJob {
  std::string state;
  std::string log;
};

// Writes the files that the script expects in its working folder.
void write_inputs(const ScratchDir& folder) {
  folder.write("ds.json", contents(source_dir() / "sbatch/ds.json"));
  folder.write("train.jsonl", records(32));
  folder.write("validation.jsonl", records(5));
}

// Submits the script and waits for the job to end. Slurm's time limit stops a job that hangs. This polls
// squeue because `sbatch --wait` can sleep for half a minute after the job has ended.
FinishedJob submit(const Cluster& cluster, const ScratchDir& folder, const std::string& script,
                   const Command& flags, int minutes = 3) {
  const std::string path = (build_dir() / "bin:").string() + std::getenv("PATH");
  const Outcome submitted =
      cluster.run_ok(Command{"sbatch", "--parsable", "--time=" + std::to_string(minutes), "--chdir",
                             folder.path(), "--output=job.log", source_dir() / "sbatch" / script} +
                         flags,
                     {.environment = {{"PATH", path}, {"HF_HUB_OFFLINE", "1"}}});
  const Command query{"squeue", "--noheader", "--format=%T", "--jobs",
                      std::to_string(std::stoi(submitted.out))};
  while (!cluster.run_ok(query).out.empty()) std::this_thread::sleep_for(std::chrono::milliseconds(200));
  return {cluster.run_ok(query + Command{"--states=all"}).out, contents(folder / "job.log")};
}

FinishedJob run_job(const Cluster& cluster, const ScratchDir& folder, const Command& flags) {
  return submit(cluster, folder, "summarize.sbatch", Command{"--use_cpu"} + flags);
}

TEST_CASE("the example jobs tune SmolLM2 with LoRA and then DPO, and merge it", "[full]") {
  run_ok({build_dir() / "bin/strain", "download", "--model_name_or_path", kSmolLm2});
  const Cluster cluster({.gpus = 0, .pinned = true});
  const ScratchDir folder;
  fs::copy(source_dir() / "docs/examples", folder.path());
  fs::copy(source_dir() / "sbatch/lora.yaml", folder.path());
  for (const std::string script : {"lora.sbatch", "dpo.sbatch", "merge.sbatch"}) {
    const FinishedJob job = submit(cluster, folder, script, {}, /*minutes=*/10);
    INFO(job.log);
    REQUIRE(job.state == "COMPLETED\n");
  }

  const Outcome loaded = run_ok({python(), source_dir() / "tests/oracle/load_tuned.py", folder.path()},
                                {.deadline = std::chrono::minutes(5)});
  INFO(loaded.out);
  const auto found = nlohmann::json::parse(loaded.out);
  CHECK(found["chat-adapter"]["answers"].get<double>() > found["base"]["answers"].get<double>() / 2);
  REQUIRE(found["dpo-adapter"]["leads"].size() == 4);
  for (size_t pair = 0; pair < 4; ++pair) {
    const auto lead = [&](const char* model) { return found[model]["leads"][pair].get<double>(); };
    CHECK(lead("dpo-adapter") > lead("chat-adapter") + 1);
    CHECK(lead("chat-model") == Approx(lead("dpo-adapter")).margin(0.01));
  }
}

TEST_CASE("the example job fine-tunes t5-small across two nodes") {
  // The nodes cannot reach the hub, so this command downloads the model into the cache first.
  run_ok(strain("generate") + Command{"--model_name_or_path", kT5Small, "--prompt=a", "--max_new_tokens=1"});
  const Cluster cluster({.gpus = 0, .pinned = true});
  const ScratchDir folder;
  write_inputs(folder);
  const FinishedJob job =
      run_job(cluster, folder, {"--max_steps=6", "--logging_steps=1", "--max_source_length=32"});
  INFO(job.log);
  REQUIRE(job.state == "COMPLETED\n");
  CHECK_THAT(job.log, has("host1") && has("host2"));

  const Curve curve = read_curve(folder / "summarizer");
  REQUIRE(curve.size() == 6);
  CHECK(curve.back().epoch == 3);  // This shows that both ranks took 8 records in each step.
  CHECK(curve.back().loss < curve.front().loss);
  CHECK(fs::exists(folder / "summarizer/model.safetensors"));
  CHECK_FALSE(cluster.any_node_drained());
}

struct Mistake {
  std::string file;                  // in the job's folder
  std::optional<std::string> bytes;  // the file's contents, or nullopt to delete it
  std::string cause;                 // what the message must say besides the file's name
};

// Returns the lines of the log that report a problem. It leaves out the rank map, the list of configuration
// keys, Slurm's notes on which tasks ended, and the last line, which repeats the cause.
std::vector<std::string> error_lines(const std::string& log) {
  const auto routine = {"strain: rank=",      "ds.json: used: ", "first failure: rank ", ": task ",
                        "Terminating StepId", " CANCELLED AT ",  "the step failed: "};
  std::vector<std::string> found;
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    const auto in_line = [&](const char* words) { return line.find(words) != std::string::npos; };
    if (std::ranges::none_of(routine, in_line)) found.push_back(line);
  }
  return found;
}

TEST_CASE("a missing or broken model, data file or configuration fails the job with one message") {
  const ScratchDir original;
  const std::string model = make_small_t5(original, 0);
  const std::string weights = contents(model + "/model.safetensors");
  const std::vector<Mistake> mistakes{
      {"model", std::nullopt, "No such file"},
      {"model/model.safetensors", std::nullopt, "has no weights"},
      {"model/model.safetensors", weights.substr(0, weights.size() / 2),
       "the safetensors file is damaged or incomplete"},
      {"model/config.json", "{\n\"d_model\": 48,\n", "line 3"},
      {"train.jsonl", std::nullopt, "No such file"},
      {"train.jsonl", records(2) + "{\"text\": \"cut sh\n" + records(2), "line 3"},
      {"validation.jsonl", "{\"text\": \"no summary\"}\n", "no column \"summary\""},
      {"ds.json", std::nullopt, "No such file"},
      {"ds.json", "{\n\"bf16\": {\"enabled\": true}\n", "is not closed"},
      {"ds.json", R"({"zero_optimization": {"stage": 7}})", "stage is 7"},
  };

  const Cluster cluster({.gpus = 0, .pinned = true});
  for (const Mistake& mistake : mistakes) {
    const ScratchDir folder;
    write_inputs(folder);
    fs::copy(model, folder / "model");
    fs::remove_all(folder / mistake.file);
    if (mistake.bytes) folder.write(mistake.file, *mistake.bytes);

    const FinishedJob job = run_job(cluster, folder, {"--model_name_or_path", folder / "model"});
    INFO(mistake.file << ":\n" << job.log);
    CHECK(job.state == "FAILED\n");
    const std::vector<std::string> messages = error_lines(job.log);
    CHECK(messages.size() == 1);
    for (const std::string& message : messages) {
      CHECK_THAT(message, has(fs::path(mistake.file).filename()) && has(mistake.cause));
    }
    REQUIRE_FALSE(cluster.any_node_drained());
  }
}

}  // namespace
}  // namespace strain::test
