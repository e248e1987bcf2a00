// Compares DPO, reward models and classifiers with TRL's and transformers' own trainers.
#include "tests/support/catch.h"
#include "tests/support/launch.h"
#include "tests/tasks/task_folder.h"

namespace strain::test {
namespace {

struct TrainerCase {
  std::string task, family, records;
  Command flags;  // both programs take these
};

// The two programs add fp32 numbers in other orders, and 20 steps compound that. This is about ten times the
// largest error that results.
constexpr double kTrainerTolerance = 2e-4;

const std::vector<TrainerCase> kTrainerCases{
    {"dpo", "gpt2", "texts", {"--max_length", "40", "--truncation_mode", "keep_end"}},
    {"dpo",
     "llama",
     "chats",
     {"--beta", "0.5", "--loss_type", "sigmoid", "ipo", "hinge", "apo_zero", "sft", "--loss_weights", "1",
      "0.5", "0.3", "2", "0.2", "--max_length", "56"}},
    {"reward", "llama", "margins", {"--center_rewards_coefficient", "0.05", "--max_length", "76"}},
    {"classification", "bert", "one", {}},
    {"classification", "gpt2", "several", {}},
    {"classification", "bert", "score", {}},
};

// Trains a case on one rank and on three, and returns its entry for trainers.py. Both programs start from a
// folder that strain has trained for a step, so that they have the same head, and an adapter that is not
// zero.
nlohmann::json train_case(const TaskFolder& folder, const TrainerCase& each, const Command& adapter) {
  const std::string name = each.records, records = made_up_records(each.records, 64);
  const std::string held_out =
      folder.write(name + "-held-out.jsonl", made_up_records(each.records, 17, /*seed=*/2));
  const Command shared = each.flags + Command{"--weight_decay=0.1", "--max_steps=20"};
  const auto train = [&](const std::string& output, const std::string& model, const Command& more,
                         int ranks = 1) {
    run_ok(folder.command(folder.training(records, output) + shared + more +
                              Command{"--use_cpu", "--task=" + each.task, "--model_name_or_path=" + model},
                          ranks == 1 ? Command{} : mpirun(ranks)));
    return folder / output;
  };
  std::string start = folder.language_model(each.family);
  if (each.task != "dpo" || !adapter.empty())
    start = train(name + "-start", start, adapter + Command{"--max_steps=1"});
  const Command again = adapter + Command{"--validation_file=" + held_out};
  train(name + "-1", start,
        again + Command{"--per_device_train_batch_size=3", "--gradient_accumulation_steps=2"});
  return {{"task", each.task},
          {"start", start},
          {"train", folder / (name + "-1.jsonl")},
          {"held_out", held_out},
          {"flags", shared},
          {"trained", train(name + "-3", start,
                            again + Command{"--per_device_train_batch_size=2", "--zero_stage=3"}, 3)}};
}

void check_against_trainers(const Command& adapter) {
  const TaskFolder folder;
  nlohmann::json cases;
  for (const TrainerCase& each : kTrainerCases) cases.push_back(train_case(folder, each, adapter));
  run_ok({"env", "OMP_NUM_THREADS=1", python(), source_dir() / "tests/tasks/trainers.py",
          folder.write("cases.json", cases.dump()), folder / "answers.json"},
         {.deadline = std::chrono::minutes(9)});
  const nlohmann::json answers = nlohmann::json::parse(contents(folder / "answers.json"));

  for (size_t i = 0; i < kTrainerCases.size(); ++i) {
    const TrainerCase& each = kTrainerCases[i];
    std::vector<std::string> keys{"loss", "grad_norm"};
    if (each.task == "dpo") {
      keys.insert(keys.end(), {"rewards/chosen", "rewards/rejected", "rewards/accuracies", "rewards/margins",
                               "logps/chosen", "logps/rejected"});
    }
    if (each.task == "reward") keys.insert(keys.end(), {"accuracy", "margin", "mean_reward"});
    for (const std::string& run : {each.records + "-1", each.records + "-3"}) {
      INFO(each.task << " on " << each.family << ", in " << run);
      const JsonLines steps = folder.log(run + "/metrics.jsonl");
      CHECK(steps.size() == 20);
      for (const std::string& key : keys) {
        INFO(key);
        CHECK(largest_error(steps, answers[i]["steps"].get<JsonLines>(), key) < kTrainerTolerance);
      }
      const nlohmann::json scores = folder.log(run + "/eval.jsonl").back();
      CHECK(scores.size() >= 6);
      for (const auto& [key, value] : scores.items()) {
        INFO("held-out " << key);
        if (key != "step" && key != "epoch")
          CHECK(largest_error({scores}, {answers[i]["held_out"]}, key) < kTrainerTolerance);
      }
    }
  }
}

TEST_CASE("DPO, a reward model and classifiers follow TRL and transformers on 1 and 3 ranks") {
  check_against_trainers({});
}

TEST_CASE("with LoRA, DPO, a reward model and classifiers follow TRL and transformers too", "[full]") {
  check_against_trainers(
      {"--use_peft", "--lora_r=4", "--lora_dropout=0", "--lora_target_modules=all-linear"});
}

TEST_CASE("a DPO run is extended on three ranks at stage 3, with the reference that it began with") {
  const TaskFolder folder;
  const auto train = [&](const std::string& output, const Command& flags, const Command& launcher = {}) {
    run_ok(folder.command(
        folder.training(made_up_records("texts", 26), output) + folder.new_model("llama") + flags +
            Command{"--use_cpu", "--task=dpo", "--lr_scheduler_type=constant", "--save_strategy=steps"},
        launcher));
    return folder.log(output + "/metrics.jsonl");
  };
  train("parts", {"--max_steps=2"});
  CHECK(largest_error(train("parts", {"--max_steps=7", "--zero_stage=3", "--offload=cpu"}, mpirun(3)),
                      train("whole", {"--max_steps=7"}), "loss") < kTrainerTolerance);
}

}  // namespace
}  // namespace strain::test
