// Tests the plan that a real run chooses for its memory, that `strain plan` shows the same, and that a
// resumed run keeps it.
#include <fmt/core.h>

#include <regex>
#include <set>

#include "tests/memory/workspace.h"
#include "tests/support/catch.h"
#include "tests/support/json_lines.h"
#include "tests/support/launch.h"

namespace strain::test {
namespace {

using nlohmann::json;

// Returns the line that describes the plan, without its label.
std::string plan_line(const Outcome& outcome) {
  std::smatch found;
  REQUIRE(std::regex_search(outcome.out, found, std::regex("\nplan +(.*)")));
  return found[1];
}

// Its activations take about 200 MiB for a record of 512 tokens, but it needs very little arithmetic.
struct WideLlama : Workspace {
  WideLlama()
      : Workspace(json::parse(R"({"model_type": "llama", "vocab_size": 96, "hidden_size": 8,
            "intermediate_size": 6144, "num_hidden_layers": 8, "num_attention_heads": 2})")) {
    write_records(std::vector<Lengths>(8, {512}));
  }

  Outcome train_within(int mebibytes, const Command& more = {}, int ranks = 1) const {
    return run_ok(Command{"env", fmt::format("SLURM_MEM_PER_NODE={}", mebibytes)} +
                  (ranks > 1 ? mpirun(ranks) : Command{}) + train(flags + more));
  }

  std::vector<double> figures() const {
    std::vector<double> all;
    for (const json& step : metrics())
      all.insert(all.end(), {step.at("loss").get<double>(), step.at("grad_norm").get<double>()});
    return all;
  }

  const Command flags{"--use_cpu", "--max_steps=2", "--per_device_train_batch_size=1", "--save_steps=1"};
};

TEST_CASE("with less memory a run on the CPU recomputes more layers, as planned, and keeps its losses") {
  const WideLlama model;
  CHECK(plan_line(model.train_within(2000)) ==
        "ZeRO stage 1, no recomputation, no offload (the fastest that fits)");
  const std::vector<double> expected = model.figures();
  int64_t before = 0;
  for (const int mebibytes : {460, 380}) {
    const Command limit{fmt::format("--node_memory={}M", mebibytes)};
    CHECK(plan_line(model.train_within(mebibytes)) == plan_line(run_ok(model.plan(model.flags + limit))));
    CHECK_THAT(model.figures(), Catch::Approx(expected).epsilon(1e-6));
    const int64_t layers =
        parse_json_lines(contents(model / "out/runs.jsonl")).back().at("settings").at("recompute_layers");
    CHECK(layers == model.planned(model.flags + limit).at("recompute_layers"));
    CHECK((layers > before && layers < 8));
    before = layers;
  }
}

TEST_CASE("gradient checkpointing recomputes all layers only where the memory is unknown") {
  const WideLlama model;
  const Command asked{"--gradient_checkpointing", "--max_steps=1"};
  CHECK_THAT(plan_line(model.train_within(2000, asked)), has("no recomputation"));
  CHECK_THAT(plan_line(model.train_within(2000, asked + Command{"--no_memory_check"})),
             has("all layers recomputed") && has("memory is not checked"));
  CHECK_THAT(plan_line(run_ok(model.plan(asked))), has("all layers recomputed") && has("give --gpu_memory"));
}

TEST_CASE("a resumed run keeps its plan while that fits, and its ranks and flags stay") {
  const WideLlama model;
  const std::string first = plan_line(model.train_within(460));
  const std::string plan = first.substr(0, first.find(" ("));
  REQUIRE_THAT(plan, has("of 8 layers recomputed"));
  const std::vector<double> expected = model.figures();
  const std::filesystem::path checkpoint = model / "first";
  std::filesystem::rename(model / "out/checkpoint-1", checkpoint);
  const auto resumed = [&](int mebibytes, const Command& flags = {}, int ranks = 1) {
    const Outcome outcome =
        model.train_within(mebibytes, flags + Command{"--resume_from_checkpoint", checkpoint}, ranks);
    CHECK(model.figures().back() == Approx(expected.back()).epsilon(1e-5));
    return outcome;
  };
  CHECK(plan_line(resumed(2000)) == plan + " (kept from the checkpoint)");
  const auto is_new = has("no recomputation, no offload (the fastest that fits)");
  CHECK_THAT(plan_line(resumed(4000, {}, 2)), is_new);
  CHECK_THAT(plan_line(resumed(2000, {"--gradient_checkpointing"})), is_new);
  const Outcome smaller = resumed(200);
  CHECK_THAT(smaller.err, has("the checkpoint's plan no longer fits"));
  CHECK_THAT(plan_line(smaller), !has(plan));
}

TEST_CASE("ranks with unequal memory choose one plan, and ranks with different flags are refused", "[full]") {
  const WideLlama model;
  const auto on_second = [&](const std::string& change) {
    return run(mpirun(2) + Command{"sh", "-c", "[ $PMIX_RANK != 1 ] || " + change + R"(; exec "$@")", "sh"} +
               model.train(model.flags));
  };
  const Outcome unequal = on_second("export SLURM_MEM_PER_NODE=800");
  CHECK(unequal.status == 0);
  CHECK(plan_line(unequal) ==
        plan_line(run_ok(model.plan(model.flags + Command{"--world_size=2", "--node_memory=800M"}))));
  CHECK_THAT(plan_line(unequal), has("layers recomputed"));
  CHECK_THAT(refusal(on_second(R"(set -- "$@" --gradient_checkpointing=false)")),
             has("what strain chooses is"));
}

TEST_CASE("on GPUs of each size, a run has the plan that strain plan shows, and stays within the GPU",
          "[full]") {
  Workspace workspace(medium_llama());
  workspace.write_records(std::vector<Lengths>(4, {8192}));
  const Command flags{"--bf16", "--per_device_train_batch_size=2", "--max_steps=2", "--save_strategy=no"};
  std::set<std::string> plans;
  for (const int64_t mebibytes : {8000, 2200, 1700}) {
    const GpuUse use =
        gpu_use(workspace, workspace.train(flags), {fmt::format("FAKE_GPU_MEMORY={}", mebibytes << 20)});
    const Command limit{fmt::format("--gpu_memory={}M", mebibytes)};
    CHECK(plan_line(use.outcome) == plan_line(run_ok(workspace.plan(flags + limit))));
    CHECK(use.reserved_bytes < static_cast<double>(mebibytes << 20));
    plans.insert(plan_line(use.outcome));
  }
  CAPTURE(plans);
  CHECK(plans.size() == 3);
}

TEST_CASE("a run on several nodes shards within each, unless it was given a stage") {
  if (!exists(build_dir() / "tests/lib/dry_pmix.so")) skip("this build has no PMIx");
  Workspace workspace(medium_llama());
  workspace.write_records(std::vector<Lengths>(16, {64}));
  const Command flags{"--bf16", "--per_device_train_batch_size=1", "--max_steps=1", "--save_strategy=no"};
  const auto on_two_nodes = [&](const Command& more) {
    return gpu_use(workspace, workspace.train(flags + more),
                   {"PMIX_NAMESPACE=dry", "PMIX_RANK=0", "DRY_PMIX_SIZE=16"})
        .outcome;
  };
  const std::string chosen = plan_line(on_two_nodes({}));
  CHECK_THAT(chosen, has("ZeRO stage 1 in groups of 8 ranks,"));
  CHECK(chosen == plan_line(run_ok(workspace.plan(flags + Command{"--world_size=16", "--gpu_memory=40G"}))));
  const Outcome given = on_two_nodes({"--zero_stage=3"});
  CHECK_THAT(plan_line(given), has("ZeRO stage 3,"));
  CHECK_THAT(given.err, has("--zero_shard_size 8 fits too"));
}

}  // namespace
}  // namespace strain::test
