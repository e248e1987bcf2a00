// A run must not harm its inputs or the user's files, and must replace a model atomically.
#include <csignal>
#include <future>

#include "tests/checkpoint/runs.h"
#include "tests/support/catch.h"
#include "trainer/checkpoint/catalog.h"
#include "trainer/io/input_file.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;

const Command kOverwrite{"--overwrite_output_dir"};

// Returns the single error of a run that must leave the folder unchanged and tokenize nothing.
std::string refusal(const Runs& runs, const std::string& output, const Command& flags) {
  const Files before = runs.files(output);
  const Outcome outcome = runs.train(1, output, flags + Command{"--data_cache_dir", runs / "unused-cache"});
  INFO(outcome.out << outcome.err);
  CHECK(outcome.status == 1);
  CHECK(runs.files(output) == before);
  CHECK_FALSE(fs::exists(runs / "unused-cache"));
  REQUIRE(errors(outcome).size() == 1);
  return errors(outcome)[0];
}

// Returns the model's files as a reader of the folder would see them.
Files model_in(const fs::path& folder) {
  Files files;
  for (const char* name : {"model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json",
                           "generation_config.json", "chat_template.jinja"}) {
    if (is_present(folder / name)) files[name] = contents(folder / name);
  }
  return files;
}

TEST_CASE("a run refuses to replace its own data, configuration or source model") {
  Runs runs;
  const std::string records = contents(runs.train_file);
  const auto refused_as_input = has("it is an input of this run");
  for (const std::string name : {"eval.jsonl", "metrics.jsonl", "runs.jsonl", "all_results.json"}) {
    const std::string data = runs.write(fmt::format("{0}.d/{0}", name), records);
    CHECK_THAT(refusal(runs, name + ".d", kOverwrite + Command{"--validation_file", data}),
               refused_as_input && has(name));
  }
  fs::create_symlink(runs.write("table/eval.csv", "text,summary\nba,be\n"), runs / "linked.csv");
  CHECK_THAT(refusal(runs, "table", {"--validation_file", runs / "linked.csv", "--report_to=csv"}),
             refused_as_input);
  CHECK_THAT(
      refusal(runs, "engine", kOverwrite + Command{"--deepspeed", runs.write("engine/config.json", "{}")}),
      refused_as_input && has("config.json"));
  runs.write("data/more.jsonl", records);
  CHECK_THAT(refusal(runs, "data", {"--train_file", runs / "data/*.jsonl"}),
             has("would also match") && has("metrics.jsonl"));

  runs.train_ok(1, "out", {"--max_steps=4"});
  for (const char* source : {"out", "out/checkpoint-4"})
    CHECK_THAT(refusal(runs, "out", kOverwrite + Command{"--model_name_or_path", runs / source}),
               refused_as_input);
}

TEST_CASE("pruning spares the checkpoint that a run names as its model") {
  const Runs runs;
  runs.train_ok(1, "out", {"--max_steps=4"});
  runs.train_ok(1, "out", {"--model_name_or_path", runs / "out/checkpoint-4", "--save_total_limit=1"});
  CHECK(runs.checkpoints("out") == std::vector<int64_t>{4, 12});
}

TEST_CASE("a run is refused if it would replace a file that strain did not write, or mix it into the model") {
  const Runs runs;
  for (const std::string name :
       {"vocab.txt", "merges.txt", "chat_template.jinja", "config.json", "generation_config.json",
        "model.safetensors", "model-00001-of-00002.safetensors", "model.safetensors.index.json",
        "pytorch_model.bin", "adapter_config.json", "metrics.jsonl", "train_results.json"}) {
    runs.write(fmt::format("{0}.d/{0}", name), R"({"step": 1})");
    CHECK_THAT(refusal(runs, name + ".d", kOverwrite), has(name + ": strain has no record of writing it"));
  }
  runs.write("monitored/report.json", "{}");
  CHECK_THAT(refusal(runs, "monitored", {"--report_to=tensorboard"}),
             has("report.json: strain has no record"));
}

TEST_CASE("the user's other files stay through a run and an overwrite, and so does a copy of the tokenizer") {
  const Runs runs;
  Files mine;
  for (const char* name :
       {"eval.jsonl", "eval_results.json", "report.json", "metrics.csv", "data.20240101.partial"})
    mine[name] = R"({"step": 1, "id": "abc"})";
  mine["tokenizer.json"] = contents(runs / "tokenizer.json");
  for (const auto& [name, bytes] : mine) runs.write("out/" + name, bytes);
  runs.train_ok(1, "out", {"--max_steps=2"});
  runs.train_ok(1, "out", kOverwrite + Command{"--max_steps=1"});
  for (const auto& [name, bytes] : mine) CHECK(contents(runs / ("out/" + name)) == bytes);
  CHECK_THAT(refusal(runs, "out", kOverwrite + Command{"--add_tokens=new"}),
             has("tokenizer.json: strain has no record"));
}

TEST_CASE("strain recognizes its files in a copy of the folder, but not once they are edited") {
  const Runs runs;
  runs.train_ok(1, "first", {"--max_steps=4"});
  fs::copy(runs / "first", runs / "out", fs::copy_options::recursive);
  runs.train_ok(1, "out", kOverwrite + Command{"--max_steps=4", "--add_tokens=new"});

  const std::string name = GENERATE("model.safetensors", "config.json", "train_results.json");
  std::string bytes = contents(runs / ("first/" + name));
  bytes[bytes.size() - 4] ^= 1;
  runs.write("first/" + name, bytes);
  CHECK_THAT(runs.train_ok(1, "first", {"--max_steps=4"}).out, has("already finished"));
  CHECK_THAT(refusal(runs, "first", kOverwrite), has(name + ": it has changed since strain wrote it"));
  CHECK_THAT(runs.train(1, "first").err, has(name + ": it has changed since strain wrote it"));
}

TEST_CASE("a file that appears during the run stays, and the trained model is kept beside it") {
  const Runs runs;
  const Fault pause{.call = "write", .text = "metrics.jsonl", .action = std::to_string(SIGSTOP)};
  auto training = std::async(std::launch::async, [&, with = runs.with(pause)] {
    return runs.train(1, "out", {"--max_steps=2", "--save_strategy=no"}, with);
  });
  const auto is_running = [&] {
    return training.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready;
  };
  while (!runs.fired() && is_running()) {
  }
  runs.write("out/config.json", "mine");
  do {
    kill(std::stoi(contents(runs / "fault/pid0")), SIGCONT);
  } while (is_running());
  CHECK_THAT(training.get().err,
             has("config.json: strain has no record") && has("saved in " + runs / "out/unfinished-model"));
  CHECK(contents(runs / "out/config.json") == "mine");
  runs.train_ok(1, "unbroken", {"--max_steps=2", "--save_strategy=no"});
  CHECK(model_in(runs / "out/unfinished-model") == model_in(runs / "unbroken"));
}

TEST_CASE("an overwrite that is killed at any rename leaves the whole old model or the whole new one") {
  const Runs runs;
  // The old model has a file that the new one lacks, and the other way round.
  const Command shorter{"--max_steps=1", "--save_strategy=no"};
  runs.write("generation_config.json", "{}");
  runs.train_ok(1, "old", shorter);
  fs::remove(runs / "generation_config.json");
  runs.write("chat_template.jinja", "{{ messages }}");
  const Command again = shorter + kOverwrite + Command{"--config_overrides=d_ff=32", "--add_tokens=new"};
  runs.train_ok(1, "new", again);
  const Files old_model = model_in(runs / "old"), new_model = model_in(runs / "new");

  std::string found;
  for (int count = 1;; ++count) {
    CAPTURE(count);
    fs::remove_all(runs / "out");
    fs::copy(runs / "old", runs / "out");
    const Fault fault{.call = "rename", .text = "/out/", .count = count, .action = std::to_string(SIGKILL)};
    if (runs.train(1, "out", again, runs.with(fault)).status == 0) break;
    REQUIRE(runs.fired());
    const Files model = model_in(runs / "out");
    found += model == old_model ? 'o' : model == new_model ? 'n' : '?';
    if (!fs::is_symlink(runs / "out/config.json")) continue;
    runs.train_ok(1, "out", again);
    CHECK((model_in(runs / "out") == new_model));
    if (fs::exists(runs / "out/unfinished-model"))
      CHECK((model_in(runs / "out/unfinished-model") == new_model));
    fs::remove_all(runs / "out/unfinished-model");
    CHECK(runs.files("out").size() == runs.files("new").size());
  }
  CHECK_THAT(found, Catch::Matchers::Matches("o{10,}n{5,}"));
}

TEST_CASE("an overwrite keeps the newest checkpoint of a run that left no model, until it has its own") {
  const Runs runs;
  runs.train_ok(1, "finished");
  runs.copy_cut_short("finished", "out", 8);
  REQUIRE(runs.train(1, "out", kOverwrite, runs.with(signal_at_step(2, SIGKILL))).status == 128 + SIGKILL);
  CHECK(runs.checkpoints("out").empty());
  CHECK_FALSE(inspect_checkpoint(runs / "out/replaced-checkpoint-8").damage);
  runs.train_ok(1, "out");
  CHECK_FALSE(fs::exists(runs / "out/replaced-checkpoint-8"));
}

TEST_CASE("a run with --resume_from_checkpoint false does not resume, unless it was requeued") {
  const Runs runs;
  const Command afresh{"--max_steps=2", "--resume_from_checkpoint=False"};
  runs.train_ok(1, "out", afresh);
  CHECK_THAT(refusal(runs, "out", afresh), has("--resume_from_checkpoint is false"));
  CHECK_THAT(runs.train_ok(1, "out", afresh, {"SLURM_RESTART_COUNT=1"}).out, has("already finished"));
}

}  // namespace
}  // namespace strain::test
