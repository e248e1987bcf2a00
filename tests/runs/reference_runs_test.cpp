// Runs the scripts sbatch/run-*.sbatch unchanged.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tests/cluster/cluster.h"
#include "tests/oracle/training.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// These flags replace the scripts' inputs from the hub with local ones.
const std::map<std::string, Command> kLocal{{"a-t5", {"--model_name_or_path=t5", "--dataset_name=news"}},
                                            {"b-bert", {"--tokenizer_name=korean"}},
                                            {"c-btlm", {"--model_name_or_path=btlm"}}};

std::string script(const std::string& run) { return source_dir() / "sbatch" / ("run-" + run + ".sbatch"); }
std::string path_with(const fs::path& first) { return first.string() + ':' + std::getenv("PATH"); }

Command python_script(const char* name) { return {python(), "-B", source_dir() / "tests/runs" / name}; }

// A stand-in for srun. It first saves `strain plan`'s estimate for its command, and then runs the command as
// one rank on the dry run's GPU.
constexpr const char* kDrySrun = R"(#!/bin/bash
[[ $1 != --deepspeed=* ]] || export STRAIN_DEEPSPEED_CONFIG=${1#*=}
strain plan "${@:4}" --world_size "$DRY_PMIX_SIZE" --gpu_memory 40G --json >plan.json 2>/dev/null
PMIX_NAMESPACE=dry PMIX_RANK=$RANK_TO_PLAY DRY_CUDA_TOTALS=totals.json LD_PRELOAD=$LD_PRELOAD:$DRY_PMIX exec "${@:2}"
)";

}  // namespace

TEST_CASE("the reference runs go from raw text to models that transformers loads, on a cluster") {
  const ScratchDir folder;
  run_ok(python_script("inputs.py") + Command{folder.path(), "small"});
  const Cluster cluster({.gpus = 0, .pinned = true});
  const auto submit = [&](const std::string& run, const std::string& nodes, const Command& flags) {
    const Outcome outcome = cluster.run_batch(
        Command{"sbatch", "--nodes", nodes, "--ntasks-per-node=1", "--gpus-per-node=0", "--time=5", "--chdir",
                folder.path(), "--output=job.log", script(run)} +
            kLocal.at(run) + Command{"--logging_steps=1"} + flags,
        {.environment = {{"PATH", path_with(build_dir() / "bin")}, {"HF_HUB_OFFLINE", "1"}}});
    INFO(outcome.err << contents(folder / "job.log"));
    REQUIRE(outcome.status == 0);
    return read_curve(folder / ("run-" + run.substr(0, 1)));
  };

  const Curve a = submit("a-t5", "2", {});
  CHECK(a.size() == 2 * 48 / (2 * 2));
  CHECK(a.back().loss < a.front().loss);
  // 1800 lines of 14 tokens are 84 blocks, less the 5% that are held out.
  const Curve b =
      submit("b-bert", "1",
             {"--config_overrides=vocab_size=300,hidden_size=24,intermediate_size=32,num_hidden_layers=2"});
  CHECK(b.size() == size_t{2} * 3);
  CHECK(b.front().loss == Approx(std::log(300)).margin(0.1));
  CHECK(b.back().loss < b.front().loss);
  const Curve c = submit("c-btlm", "2", {"--num_train_epochs=4", "--learning_rate=0.05"});
  CHECK(c.size() == 4);
  CHECK(c.back().loss < c.front().loss);
  CHECK_FALSE(cluster.any_node_drained());

  const json theirs = json::parse(run_ok(python_script("open_exports.py") + Command{folder.path()},
                                         {.environment = {{"HF_MODULES_CACHE", folder / "modules"}}})
                                      .out);
  for (const auto& [run, answer] : theirs.items()) {
    INFO(run);
    CHECK(answer["problems"] == json::array());
    const Command tokenize{build_dir() / "bin/strain", "tokenize", "--tokenizer_name",
                           folder / ("run-" + run)};
    CHECK(json::parse(run_ok(tokenize, {.input = R"("the river 가가 가개")"}).out) == answer["ids"]);
  }
  CHECK((theirs["c"]["tokens"] == 50258 && theirs["c"]["pad"] == 50257));
  const json record{{"input_ids", theirs["c"]["ids"]}, {"labels", theirs["c"]["ids"]}};
  const Outcome ours =
      run_ok(strain("evaluate") + Command{"--task=sft", "--model_name_or_path", folder / "run-c", "--json",
                                          "--validation_file", folder.write("ids.jsonl", record.dump())});
  CHECK(json::parse(ours.out)["loss"].get<double>() ==
        Approx(theirs["c"]["loss"].get<double>()).epsilon(1e-5));
}

TEST_CASE("the reference runs fit their GPUs at full size, as planned") {
  const fs::path libraries = build_dir() / "tests/lib";
  if (!fs::exists(libraries / "dry_cuda.so")) skip("this build has no CUDA");
  const ScratchDir folder;
  run_ok(python_script("inputs.py") + Command{folder.path(), "full"});
  fs::permissions(folder.write("srun", kDrySrun), fs::perms::owner_all);

  // Run C plays the last rank, because the first would write a model of 10 GB. The ranks take turns to search
  // the steps for the largest batch, so only a run of eight steps lets it find one.
  for (const auto& [run, ranks, rank, parameters] : {std::tuple{"a-t5", "8", "0", int64_t{222'903'552}},
                                                     {"b-bert", "1", "0", 124'596'695},
                                                     {"c-btlm", "8", "7", 2'646'258'304}}) {
    folder.write("totals.json", "");
    const Outcome outcome =
        run_ok(Command{"env", "--chdir", folder.path(), "LD_PRELOAD=" + (libraries / "dry_cuda.so").string(),
                       "bash", script(run)} +
                   kLocal.at(run) + Command{"--max_steps=8", "--save_strategy=no"},
               {.environment = {{"PATH", folder.path().string() + ':' + path_with(build_dir() / "bin")},
                                {"DRY_PMIX", libraries / "dry_pmix.so"},
                                {"DRY_PMIX_SIZE", ranks},
                                {"RANK_TO_PLAY", rank}}});
    INFO(run << outcome.out << outcome.err);
    const json plan = json::parse(contents(folder / "plan.json")),
               totals = json::parse(contents(folder / "totals.json"));
    // The plan's figure leaves out NCCL's buffers, for which it has a separate allowance.
    const double planned = plan["device_bytes_per_rank"],
                 in_all = totals.at(fmt::format("allocated_bytes_on_{}", rank)),
                 taken = in_all - totals.value("nccl_buffer_bytes", 0.0);
    fmt::print("run {}: planned {:.0f} MiB, took {:.0f}, and {:.0f} with NCCL\n", run, planned / 0x1p20,
               taken / 0x1p20, in_all / 0x1p20);
    CHECK(plan["parameters"] == parameters);
    CHECK(taken == Approx(planned).epsilon(0.1));
    CHECK(in_all < 39 * 0x1p30);
  }
}

}  // namespace strain::test
