// Tests sharding within groups of ranks, on the CPU and on the stand-in GPU that computes.
#include <fmt/core.h>

#include "tests/cluster/cluster.h"
#include "tests/gpu/same_figures.h"

namespace strain::test {
namespace {

// Every run has a global batch of 12.
Command batches(int ranks, int micro_batches) {
  return {fmt::format("--per_device_train_batch_size={}", 12 / ranks / micro_batches),
          fmt::format("--gradient_accumulation_steps={}", micro_batches)};
}

struct Grouping {
  Place place;
  int shard_size, stage, micro_batches;
  const char *optimizer, *parameters;
  Command flags;
  Apart allowed;
};

void check_grouping(const Grouping& each) {
  CAPTURE(each.place.ranks, each.place.words, each.shard_size, each.stage, each.micro_batches, each.flags);
  const TinyModel model("llama");
  const Figures expected = model.train(on_cpu(), "alone", model.zero(0) + batches(1, 1) + each.flags);
  const Command flags = model.zero(each.stage, each.optimizer, each.parameters) +
                        batches(each.place.ranks, each.micro_batches) +
                        Command{fmt::format("--zero_shard_size={}", each.shard_size)} + each.flags;
  check_within(model.train(each.place, "grouped", flags), expected, each.allowed);
}

TEST_CASE("groups of ranks train as one rank does") {
  check_grouping({on_cpu(4), 2, 3, 3, "none", "none", {}, kOnlyFp32Rounding});
  check_grouping({on_cpu(2), 1, 1, 2, "nvme", "none", {}, kOnlyFp32Rounding});
  check_grouping({on_gpu(4, 1), 2, 3, 3, "cpu", "cpu", {"--bf16"}, kOnlyBf16Rounding});
  // Three replicas sum in fp32 with their own schedule.
  check_grouping({on_gpu(3, 2), 1, 2, 2, "none", "none", {"--fp16"}, kOnlyFp16Rounding});
}

TEST_CASE("larger groups, and groups with frozen weights, train as one rank does", "[full]") {
  check_grouping({on_gpu(6, 3), 3, 3, 2, "none", "none", {"--bf16"}, kOnlyBf16Rounding});
  check_grouping({on_gpu(6, 4), 2, 2, 1, "cpu", "none", {}, kOnlyFp32Rounding});
  check_grouping({on_gpu(4, 5),
                  2,
                  3,
                  3,
                  "nvme",
                  "nvme",
                  {"--use_peft", "--load_in_4bit", "--lora_dropout=0"},
                  kOnlyFp32Rounding});
}

TEST_CASE("a resumed run forms its groups from the ranks that it has now") {
  const TinyModel model("llama");
  const Command flags =
      batches(4, 1) + Command{"--save_strategy=steps", "--save_steps=2", "--zero_shard_size=2"};
  const double expected = model.train(on_cpu(4), "saved", flags).losses.back();
  const Command source{"--resume_from_checkpoint=" + model / "saved/checkpoint-2"};
  CHECK(model.train(on_cpu(), "alone", flags + source).losses.back() == Approx(expected).epsilon(1e-6));
}

TEST_CASE("a checkpoint of groups resumes without them, and the other way round") {
  const TinyModel model("llama");
  const Command saving{"--save_strategy=steps", "--save_steps=2", "--zero_stage=3"};
  const Command grouped = batches(4, 1) + Command{"--zero_shard_size=2"}, plain = batches(3, 1);
  const auto resumed = [&](const std::string& from, int ranks, const Command& flags) {
    const Command source{"--resume_from_checkpoint=" + model / (from + "/checkpoint-2")};
    return model.train(on_cpu(ranks), from + "-resumed", saving + flags + source).losses.back();
  };
  const double last = model.train(on_cpu(4), "grouped", saving + grouped).losses.back();
  model.train(on_cpu(3), "plain", saving + plain);
  CHECK(resumed("grouped", 3, plain) == Approx(last).epsilon(1e-6));
  CHECK(resumed("plain", 4, grouped) == Approx(last).epsilon(1e-6));
}

TEST_CASE(
    "a size of group that does not divide the ranks is refused as a flag, and noted in a configuration") {
  const TinyModel model("llama");
  const Command plan{"plan", "--config_name=" + model / "", "--world_size=6", "--json"};
  CHECK_THAT(model.run(on_cpu(), plan + Command{"--zero_shard_size=4"}).err,
             has("does not divide the 6 ranks"));
  for (const auto& [size, used] : {std::pair{4, 6}, {3, 3}, {-1, 6}, {8, 6}}) {
    const std::string file =
        model.write("ds.json", fmt::format(R"({{"zero_optimization": {{"mics_shard_size": {}}}}})", size));
    const Outcome outcome = model.run_ok(on_cpu(), plan + Command{"--deepspeed=" + file});
    CHECK(nlohmann::json::parse(outcome.out).at("zero_shard_size") == used);
    if (size == 4) CHECK_THAT(outcome.err, has("mics_shard_size"));
  }
}

TEST_CASE("with a group on each node, a step sends one gradient between them, whatever the accumulation") {
  const Cluster cluster;
  const TinyModel model("llama", {{"hidden_size", 256}, {"intermediate_size", 1024}});
  constexpr double kGradientBytes = 4.0 * (2 * (3 * 256 * 256 + 3 * 256 * 1024) + 2 * 96 * 256);
  const auto sent_so_far = [&] {
    const std::string link = cluster.run_on(1, {"ip", "-json", "-statistics", "link", "show", "eth0"}).out;
    return nlohmann::json::parse(link).at(0).at("stats64").at("tx").at("bytes").get<double>();
  };
  // The ranks take turns between the nodes, so that the groups cannot simply follow their numbers.
  const auto sent_in_run = [&](int steps, const Command& flags) {
    const double before = sent_so_far();
    cluster.run_ok(Command{"srun", "--deepspeed", "-N2", "--ntasks-per-node=2", "--distribution=cyclic",
                           "env", "OMP_NUM_THREADS=1", "STRAIN_DATA_CACHE=" + model / "cache",
                           build_dir() / "bin/strain"} +
                   model.training(4, "out") + batches(4, 3) + flags +
                   Command{"--use_cpu", "--zero_stage=3", "--overwrite_output_dir", "--eval_strategy=no",
                           fmt::format("--max_steps={}", steps)});
    return sent_so_far() - before;
  };
  const auto gradients_a_step = [&](const Command& flags) {
    const double gradients = (sent_in_run(4, flags) - sent_in_run(1, flags)) / 3 / kGradientBytes;
    fmt::print("a node sends {:.2f} gradients a step\n", gradients);
    return gradients;
  };
  CHECK(gradients_a_step({"--zero_shard_size=2"}) == Approx(1).epsilon(0.1));
  // Without groups, each micro-batch is reduced. The two layers stay gathered, so the weights travel only
  // once.
  CHECK(gradients_a_step({}) == Approx(3 + 1).epsilon(0.1));
}

}  // namespace
}  // namespace strain::test
