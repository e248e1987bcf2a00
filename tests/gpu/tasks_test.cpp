// DPO, reward models and classifiers on the stand-in GPU.
#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"
#include "tests/tasks/task_folder.h"

namespace strain::test {
namespace {

TEST_CASE("DPO, a reward model and classifiers give the CPU's figures on a GPU") {
  struct Case {
    std::string family, records;
    Command flags;
    double tolerance;
  };
  // In fp32, only the order of the sums differs. bf16 has 8 bits, and the two devices round at other places.
  const Case each = GENERATE(
      Case{"llama",
           "texts",
           {"--task=dpo", "--loss_type", "sigmoid", "ipo", "hinge", "apo_zero", "sft", "--beta=0.5"},
           1e-4},
      Case{"gpt2", "texts", {"--task=dpo", "--bf16", "--zero_stage=3", "--recompute_layers=99"}, 1e-2},
      Case{"llama",
           "texts",
           {"--task=reward", "--center_rewards_coefficient=0.1", "--full_determinism"},
           1e-4},
      Case{"bert", "one", {"--task=classification", "--config_overrides=classifier_dropout=0.2"}, 1e-4},
      Case{"gpt2", "several", {"--task=classification", "--bf16"}, 1e-2});
  INFO(each.flags[0] << " on " << each.family);
  const TaskFolder folder;
  for (const auto& [name, place] : {std::pair{"cpu", on_cpu()}, std::pair{"gpu", on_gpu()}}) {
    const Command held_out{"--validation_file=" +
                           folder.write("held-out.jsonl", made_up_records(each.records, 9, 2))};
    run_ok(folder.command(folder.training(made_up_records(each.records, 13), name) +
                              folder.new_model(each.family) + each.flags + held_out + place.flags +
                              Command{"--max_steps=3"},
                          place.words));
  }
  for (const char* key : {"loss", "grad_norm"})
    CHECK(largest_error(folder.log("gpu/metrics.jsonl"), folder.log("cpu/metrics.jsonl"), key) <
          each.tolerance);
  CHECK(largest_error(folder.log("gpu/eval.jsonl"), folder.log("cpu/eval.jsonl"), "loss") < each.tolerance);
  if (each.flags[0] == "--task=dpo") CHECK(folder.log("gpu/metrics.jsonl")[0]["rewards/margins"] == 0);
}

}  // namespace
}  // namespace strain::test
