// Tests `strain plan`, and the check of memory that `strain train` makes with the same estimate.
#include <sstream>

#include "tests/memory/workspace.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using nlohmann::json;

json t5_3b() {
  return json::parse(R"({"vocab_size": 32128, "d_model": 1024, "d_kv": 128, "num_heads": 32, "d_ff": 16384,
      "num_layers": 24, "feed_forward_proj": "relu", "dropout_rate": 0.1})");
}

// Returns the words of `text` that follow `start`, up to the end of the sentence or the line.
Command words_after(const std::string& start, const std::string& text) {
  REQUIRE_THAT(text, has(start));
  const size_t first = text.find(start) + start.size();
  std::istringstream stream(text.substr(first, text.find_first_of(".\n", first) - first));
  return {std::istream_iterator<std::string>(stream), {}};
}

TEST_CASE("a plan needs only config.json and follows ZeRO's arithmetic") {
  const Workspace workspace(t5_3b());
  std::filesystem::remove(workspace / "tokenizer.json");
  const auto planned = [&](const json& zero) {
    const json configuration{{"train_batch_size", 256},
                             {"train_micro_batch_size_per_gpu", "auto"},
                             {"bf16", {{"enabled", "auto"}}},
                             {"zero_optimization", zero}};
    return json::parse(run_ok({build_dir() / "bin/strain", "plan", "--model_name_or_path", workspace.path(),
                               "--json", "--world_size=8", "--bf16", "--per_device_train_batch_size=32",
                               workspace.configure(configuration)})
                           .out);
  };
  constexpr double kParameters = 2'851'598'336;        // as transformers counts them
  constexpr double kReductionBufferBytes = 128 << 20;  // it has this size for any large model
  const auto bytes_per_parameter = [&](const json& plan) {
    return (plan.at("device_bytes_per_rank").get<double>() -
            plan.at("activation_bytes_per_rank").get<double>() - kReductionBufferBytes) /
           kParameters;
  };
  // A parameter takes 2 bytes for its weight, 2 for its gradient and 12 for the optimizer's state. The margin
  // is for the few units that a rank holds in full.
  const json sharded = planned({{"stage", 2}});
  CHECK(sharded.at("parameters") == kParameters);
  CHECK(bytes_per_parameter(sharded) == Approx(2 + 14.0 / 8 + 0.15).margin(0.15));
  CHECK(bytes_per_parameter(planned({{"stage", 3}})) == Approx(16.0 / 8 + 0.15).margin(0.15));

  const json offloaded = planned(
      {{"stage", 3}, {"offload_optimizer", {{"device", "nvme"}}}, {"offload_param", {{"device", "cpu"}}}});
  CHECK(offloaded.at("disk_bytes_per_rank").get<double>() == Approx(14 * kParameters / 8).epsilon(0.001));
  CHECK(bytes_per_parameter(offloaded) < 0.3);
  const json fixed = json::parse(R"({"zero_stage": 3, "precision": "bf16", "offload_optimizer": "nvme",
      "offload_param": "cpu", "micro_batch_size": 32, "gradient_accumulation_steps": 1, "train_batch_size": 256})");
  for (const auto& [name, value] : fixed.items()) CHECK(offloaded.at(name) == value);
  CHECK_FALSE(std::filesystem::exists(workspace / "out"));
}

TEST_CASE("a smaller GPU gets a slower plan, and a user's own settings are advised to change to it") {
  const Workspace workspace(t5_3b());
  const Command run{"--bf16", "--world_size=4", "--max_source_length=512", "--per_device_train_batch_size=8"};
  const Command own = only_splitting() + Command{"--zero_stage=2"};
  for (const auto& [limit, expected] : std::vector<std::pair<Command, std::string>>{
           {{"--gpu_memory=80G"}, "ZeRO stage 1, no recomputation, no offload"},
           {{"--gpu_memory=17G"}, "ZeRO stage 3,"},
           {{"--gpu_memory=10G"}, "offloaded to the host"},
           {{"--gpu_memory=10G", "--node_memory=24G"}, "fits      no\ncheapest  --offload nvme\n"}}) {
    CHECK_THAT(run_ok(workspace.plan(run + limit)).out, has(expected));
    const Command changes = words_after("cheapest", run_ok(workspace.plan(run + own + limit)).out);
    const json advised = workspace.planned(run + own + limit + changes);
    CHECK(advised.at("fits") == true);
    const json cheapest = workspace.planned(run + limit).at("cheapest");
    for (const auto& [name, value] : cheapest.items()) CHECK(advised.at(name) == value);
  }
  CHECK_THAT(run_ok(workspace.plan(run + Command{"--gpu_memory=17G"})).out, !has("cheapest"));
  const json tight = workspace.planned(run + Command{"--gpu_memory=3400M"});
  CHECK(tight.at("fits") == true);
  CHECK(tight.at("offload_param") == "cpu");
  CHECK(tight.at("examples_per_pass") < 8);
  CHECK(tight.at("train_batch_size") == 32);
  CHECK(workspace.planned(run + Command{"--gpu_memory=1G"}).at("cheapest").is_null());
}

TEST_CASE("the largest possible sizes give a plan without overflowing or hanging") {
  const std::string most = "2147483647";
  const Command sizes{"--per_device_train_batch_size", most, "--max_source_length", most,
                      "--max_target_length",           most};
  const Workspace workspace;
  CHECK(workspace.planned(sizes).at("device_bytes_per_rank") > 1e15);
  // With a limit, the sizes are those of a pass of one record.
  const json plan = workspace.planned(sizes + Command{"--gpu_memory=80G"});
  CHECK(plan.at("device_bytes_per_rank") > 1e13);
  CHECK(plan.at("cheapest").is_null());
}

TEST_CASE("a record beyond the job's memory is refused by name, with settings that fit") {
  Workspace workspace(json{{"d_model", 8}, {"d_ff", 8192}});
  workspace.write_records({{20, 8}, {30, 8}, {1000, 60}, {20, 64}, {1000, 60}});
  const Command run = only_splitting() + Command{"--use_cpu", "--max_steps=1", "--save_strategy=no"};
  const auto within = [&](const std::string& mebibytes, const Command& flags) {
    return Command{"env", "SLURM_MEM_PER_NODE=" + mebibytes} + workspace.train(run + flags);
  };
  const std::string message = refusal(test::run(within("320", {})));
  CHECK_THAT(message, has("records.jsonl, line 3: this record of 1000 + 60 tokens does not fit") &&
                          has("the job's --mem (320 MiB, with 1 rank on the node)") &&
                          has("--max_source_length"));
  CHECK_FALSE(std::filesystem::exists(workspace / "out/metrics.jsonl"));

  run_ok(within("320", words_after("It fits with", message)));
  const std::string mem = words_after("--mem=", message).at(0);
  CHECK_THAT(run_ok(within(mem.substr(0, mem.find('M')), {})).err, !has("split"));
  CHECK_THAT(run_ok(within("320", {"--no_memory_check"})).err, !has("split"));
}

TEST_CASE("a held-out record that cannot fit is refused by name, also by evaluate") {
  Workspace workspace(json{{"d_model", 8}, {"d_ff", 8192}});
  workspace.write_records({{20, 8}, {4000, 8}, {20, 8}});
  const std::string held_out = workspace.write("held-out.jsonl", contents(workspace / "records.jsonl"));
  const Command within{"env", "SLURM_MEM_PER_NODE=400"};
  const Command training = workspace.train({"--use_cpu", "--max_steps=1", "--max_train_samples=1"});
  const auto names_it = has("held-out.jsonl, line 2: this record of 4000 + 8 tokens");
  CHECK_THAT(refusal(run(within + training + Command{"--validation_file", held_out})),
             names_it && has("To evaluate it"));
  run_ok(within + training);
  CHECK_THAT(refusal(run(within + Command{build_dir() / "bin/strain", "evaluate", "--use_cpu",
                                          "--task=summarization", "--model_name_or_path", workspace / "out",
                                          "--validation_file", held_out, "--max_source_length=4000"})),
             names_it);
}

TEST_CASE("plan and train agree on whether a run fits, and on whether it splits") {
  Workspace workspace(medium_llama());
  workspace.write_records(ragged_lengths(8, {8000}, {8192}));
  const Command flags =
      only_splitting() + Command{"--bf16", "--per_device_train_batch_size=8", "--max_steps=1"};
  const auto [mebibytes, fits, splits] =
      GENERATE(table<int64_t, bool, bool>({{12000, true, false}, {5000, true, true}, {1000, false, false}}));
  const json plan = workspace.planned(flags + Command{"--gpu_memory=" + std::to_string(mebibytes) + "M"});
  CHECK(plan.at("fits") == fits);
  CHECK(plan.at("splits") == splits);
  const Outcome outcome =
      run(on_dry_run_gpu() + Command{"FAKE_GPU_MEMORY=" + std::to_string(mebibytes << 20)} +
          workspace.train(flags));
  INFO(outcome.err);
  CHECK((outcome.status == 0) == fits);
  CHECK((outcome.err.find("are split") != std::string::npos) == splits);
}

TEST_CASE("a run beyond the GPU's memory is refused before it allocates") {
  const Workspace workspace(t5_3b());
  const std::string message =
      refusal(run(on_dry_run_gpu() + Command{"SLURM_MEM_PER_NODE=4000"} + workspace.train({"--bf16"})));
  CHECK_THAT(message, has("even with no records") && has("on its GPU, and stand-in A100") && has("GiB free"));
  CHECK_THAT(message, has("With --mem=") && has("it fits by offloading to the host") && !has("No stage"));
}

}  // namespace
}  // namespace strain::test
