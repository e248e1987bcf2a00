// Tests sequence parallelism against a single rank, on the CPU and on the stand-in GPU that computes.
#include <fmt/core.h>

#include "tests/gpu/same_figures.h"
#include "tests/support/launch.h"
#include "tests/tasks/task_folder.h"

namespace strain::test {
namespace {

using nlohmann::json;

// Every run has a global batch of 6.
Command shared_by(int sequence_ranks, int ranks) {
  return {fmt::format("--sequence_parallel_size={}", sequence_ranks),
          fmt::format("--per_device_train_batch_size={}", 6 * sequence_ranks / ranks)};
}

struct Sharing {
  std::string family;
  Place place;
  int sequence_ranks;
  Command flags;      // for both runs
  Command own_flags;  // only for the run that shares
  json changes = json::object();
  Apart allowed = kOnlyFp32Rounding;
};

void check_sharing(const Sharing& each) {
  CAPTURE(each.family, each.place.ranks, each.place.words, each.sequence_ranks, each.flags, each.own_flags);
  const TinyModel model(each.family, each.changes);
  const Figures expected = model.train(on_cpu(), "alone", each.flags);
  const Command flags = each.flags + each.own_flags + shared_by(each.sequence_ranks, each.place.ranks);
  check_within(model.train(each.place, "shared", flags), expected, each.allowed);
}

TEST_CASE("ranks that share sequences train as one rank does") {
  // Four heads and two key heads do not divide among three ranks.
  check_sharing({"llama", on_cpu(3), 3, {"--packing", "--neftune_noise_alpha=5"}, {"--zero_stage=3"}});
  // The masks inside attention are those of one rank too.
  check_sharing({"btlm", on_cpu(2), 2, {}, {"--recompute_layers=1"}, {{"attn_pdrop", 0.2}}});
  // There are two groups, and fewer key heads than a group has ranks.
  check_sharing({"mistral",
                 on_gpu(4, 1),
                 2,
                 {"--bf16"},
                 {"--zero_stage=3", "--activation_offloading"},
                 json::object(),
                 kOnlyBf16Rounding});
}

TEST_CASE("every kind of decoder trains as on one rank when ranks share its sequences", "[full]") {
  const std::string family = GENERATE("gemma2", "gemma4_text", "gpt2", "gpt_oss", "ministral3", "olmo3",
                                      "phi3", "qwen3", "qwen3_moe");
  check_sharing({family, on_cpu(3), 3, {}, {"--recompute_layers=1"}, json::object(), {1e-5, 5e-5}});
  check_sharing({family, on_gpu(2, 1), 2, {}, {"--activation_offloading"}, json::object(), {1e-5, 5e-5}});
}

TEST_CASE("shared sequences go with adapters, hybrid sharding and heads that cut through groups", "[full]") {
  check_sharing({"llama",
                 on_gpu(4, 2),
                 2,
                 {"--use_peft", "--lora_dropout=0.1", "--load_in_4bit"},
                 {"--zero_stage=3", "--zero_shard_size=2", "--activation_offloading"}});
  check_sharing({"llama",
                 on_cpu(4),
                 4,
                 {},
                 {},
                 {{"num_attention_heads", 9}, {"num_key_value_heads", 3}, {"hidden_size", 72}}});
  check_sharing({"llama",
                 on_gpu(2, 3),
                 2,
                 {},
                 {},
                 {{"num_attention_heads", 12}, {"num_key_value_heads", 3}, {"hidden_size", 96}}});
}

TEST_CASE("a micro-batch may have fewer tokens than ranks, and a rank may hold no label") {
  const TinyModel model("llama");
  std::string records;
  for (const int length : {2, 12, 2, 3}) {
    std::vector<int> ids(length, 5 + length), labels(length, -100);
    labels.back() = ids.back();
    records += json{{"input_ids", ids}, {"labels", labels}}.dump() + '\n';
  }
  model.write("records.jsonl", records);
  const Command flags{"--task=sft", "--line_by_line=false", "--per_device_train_batch_size=1",
                      "--per_device_eval_batch_size=1"};
  check_within(model.train(on_cpu(3), "shared", flags + Command{"--sequence_parallel_size=3"}),
               model.train(on_cpu(), "alone", flags), kOnlyFp32Rounding);
}

void check_task(const std::string& kind, const Command& flags, const Place& place) {
  CAPTURE(flags, place.words);
  const TaskFolder folder;
  const auto train = [&](const std::string& name, const Place& where, const Command& more) {
    const Command common{"--validation_file=" + folder.write("held-out.jsonl", made_up_records(kind, 9, 2)),
                         "--max_steps=3"};
    run_ok(folder.command(folder.training(made_up_records(kind, 13), name) + folder.new_model("llama") +
                              common + flags + where.flags + more,
                          (where.ranks > 1 ? mpirun(where.ranks) : Command()) + where.words));
  };
  train("alone", on_cpu(), {});
  train("shared", place, shared_by(2, place.ranks));
  for (const std::string file : {"/metrics.jsonl", "/eval.jsonl"}) {
    const JsonLines expected = folder.log("alone" + file), found = folder.log("shared" + file);
    for (const char* key : {"loss", "grad_norm", "accuracy", "rewards/margins", "logps/chosen"}) {
      CAPTURE(file, key);
      if (expected.front().contains(key)) CHECK(largest_error(found, expected, key) < 1e-4);
    }
  }
}

TEST_CASE("DPO and a reward model give one rank's figures when ranks share their sequences") {
  check_task("texts", {"--task=dpo", "--loss_type", "sigmoid", "sft"}, on_cpu(2));
  check_task("texts", {"--task=reward"}, on_cpu(2));
}

TEST_CASE("DPO and a classifier give one rank's figures in two groups of GPUs", "[full]") {
  check_task("texts", {"--task=dpo"}, on_gpu(4, 1));
  check_task("one", {"--task=classification"}, on_gpu(4, 2));
}

TEST_CASE("the configuration's sequence_parallel_size works, and its checkpoint resumes without it") {
  const TinyModel model("llama");
  const Command saving{"--save_strategy=steps", "--save_steps=2", "--per_device_train_batch_size=6"};
  const Command configured{"--deepspeed=" +
                           model.write("ds.json", R"({"sequence_parallel_size": 2, "train_batch_size": 6})")};
  const Figures shared = model.train(on_cpu(2), "shared", saving + configured);
  const Command source{"--resume_from_checkpoint=" + model / "shared/checkpoint-2"};
  CHECK(model.train(on_cpu(), "alone", saving + source).losses.back() ==
        Approx(shared.losses.back()).epsilon(1e-6));
}

TEST_CASE("a size that the ranks or the model cannot have is refused with its remedy") {
  const auto refusal = [](const std::string& family, const Command& flags) {
    const TinyModel model(family);
    const Outcome outcome =
        model.run({}, Command{"plan", "--config_name=" + model / "", "--world_size=8"} + flags);
    CHECK(outcome.status != 0);
    return outcome.err;
  };
  CHECK_THAT(refusal("llama", {"--sequence_parallel_size=3"}),
             has("does not divide the job's 8 ranks") && has("Give a divisor of 8"));
  CHECK_THAT(refusal("llama", {"--sequence_parallel_size=8"}), has("the model has 4. Give at most 4."));
  for (const char* family : {"t5", "bert", "qwen3_5_text"})
    CHECK_THAT(refusal(family, {"--sequence_parallel_size=2"}),
               has("only in a decoder whose layers all have"));
}

}  // namespace
}  // namespace strain::test
