// Compares the routers' balancing loss with TRL's, and checks the flag that weighs it.
#include "tests/support/catch.h"
#include "tests/support/launch.h"
#include "tests/tasks/task_folder.h"

namespace strain::test {
namespace {

using nlohmann::json;

// The first layer is dense, and the other two have so many experts that some get no token.
constexpr const char* kExpertsConfig = R"({"model_type": "qwen3_moe", "vocab_size": 257, "hidden_size": 32,
    "intermediate_size": 44, "moe_intermediate_size": 12, "num_hidden_layers": 3, "mlp_only_layers": [0],
    "num_attention_heads": 4, "num_key_value_heads": 2, "num_experts": 40, "num_experts_per_tok": 2,
    "norm_topk_prob": true, "router_aux_loss_coef": 0.05, "initializer_range": 0.1})";

// The two programs add fp32 numbers in other orders, and 20 steps compound that.
constexpr double kTrlTolerance = 2e-4;

class ExpertsFolder : public TaskFolder {
 public:
  ExpertsFolder() {
    std::filesystem::copy(path() / "llama", path() / "experts");
    write("experts/config.json", kExpertsConfig);
  }

  Command train(const std::string& records, const std::string& output, const Command& flags,
                int ranks = 1) const {
    return command(training(records, output) + Command{"--use_cpu"} + flags,
                   ranks == 1 ? Command{} : mpirun(ranks));
  }
};

std::string completions(int count) {
  std::string lines;
  for (const json& pair : parse_json_lines(made_up_records("texts", count)))
    lines += json{{"prompt", pair["prompt"]}, {"completion", pair["chosen"]}}.dump() + '\n';
  return lines;
}

struct TrlCase {
  std::string task;
  Command flags;      // both programs take these
  Command own_flags;  // strain takes these after them
  int ranks = 1;      // strain's
  int records = 64;
};

// strain deals a step's records by their lengths, so a split step has TRL's micro-batches only if each holds
// one record. With 62 records an epoch ends in a step of two, in which one of three ranks has none.
const std::vector<TrlCase> kTrlCases{
    {"sft", {"--per_device_train_batch_size=6"}},
    {"sft",
     {"--per_device_train_batch_size=1", "--gradient_accumulation_steps=6", "--router_aux_loss_coef=0.5"},
     {"--gradient_accumulation_steps=2", "--zero_stage=3", "--recompute_layers=99"},
     3,
     62},
    {"dpo", {"--per_device_train_batch_size=6"}},
};

}  // namespace

TEST_CASE("With the balancing loss, 20 steps of a mixture of experts match TRL's") {
  const ExpertsFolder folder;
  const std::string model = folder.language_model("experts");
  json cases;
  for (const TrlCase& each : kTrlCases) {
    const std::string name = std::to_string(cases.size());
    const Command flags = each.flags + Command{"--weight_decay=0.1", "--max_steps=20"};
    run_ok(folder.train(
        each.task == "sft" ? completions(each.records) : made_up_records("texts", each.records), name,
        flags + each.own_flags + Command{"--task=" + each.task, "--model_name_or_path=" + model},
        each.ranks));
    cases.push_back(
        {{"task", each.task}, {"model", model}, {"records", folder / (name + ".jsonl")}, {"flags", flags}});
  }
  run_ok({"env", "OMP_NUM_THREADS=1", python(), source_dir() / "tests/experts/with_trl.py",
          folder.write("cases.json", cases.dump()), folder / "answers.json"},
         {.deadline = std::chrono::minutes(9)});
  const json answers = json::parse(contents(folder / "answers.json"));

  for (size_t i = 0; i < kTrlCases.size(); ++i) {
    const JsonLines steps = folder.log(std::to_string(i) + "/metrics.jsonl");
    REQUIRE(steps.size() == 20);
    for (const char* key : {"loss", "aux_loss", "grad_norm"}) {
      CAPTURE(i, key);
      CHECK(largest_error(steps, answers[i].get<JsonLines>(), key) < kTrlTolerance);
    }
  }
  const json first = folder.log("0/metrics.jsonl").front();
  for (const char* key : {"expert_load_max", "expert_idle_fraction"}) {
    CAPTURE(key);
    CHECK(first[key].get<double>() == Approx(answers[0][0][key].get<double>()).epsilon(1e-6));
    CHECK(first[key].get<double>() > 0);
  }
}

TEST_CASE("As in transformers, clm adds the balancing loss only if the model or the user asks for it") {
  const ExpertsFolder folder;
  std::string messages;
  const auto first_step = [&](const std::string& name, const Command& flags) {
    const Command task{"--task=clm", "--line_by_line", "--validation_split_percentage=0", "--max_steps=1"};
    messages =
        run_ok(folder.train(made_up_records("text", 6), name, folder.new_model("experts") + task + flags))
            .err;
    return folder.log(name + "/metrics.jsonl").front();
  };
  const json plain = first_step("plain", {});
  CHECK_THAT(messages, has("adds no balancing loss") && has("--router_aux_loss_coef 0.05"));
  const auto weight_in = [&](const json& step) {
    return (step["loss"].get<double>() - plain["loss"].get<double>()) / plain["aux_loss"].get<double>();
  };
  CHECK(weight_in(first_step("model", {"--config_overrides=output_router_logits=true"})) ==
        Approx(0.05).epsilon(1e-4));
  CHECK(weight_in(first_step("user", {"--router_aux_loss_coef=2"})) == Approx(2).epsilon(1e-4));
  CHECK_THAT(messages, !has("balancing"));
  CHECK(folder.log("user/runs.jsonl").front()["settings"]["router_aux_loss_coef"] == 2);
}

TEST_CASE("A resumed run must keep the weight of its balancing loss, and a dense model refuses one") {
  const ExpertsFolder folder;
  const auto train = [&](const std::string& family, const Command& flags) {
    return run(folder.train(completions(12), family + "-out",
                            folder.new_model(family) + Command{"--task=sft"} + flags));
  };
  REQUIRE(train("experts", {"--max_steps=1", "--save_strategy=steps", "--save_steps=1"}).status == 0);
  const Outcome changed = train("experts", {"--max_steps=2", "--router_aux_loss_coef=0"});
  CHECK(changed.status != 0);
  CHECK_THAT(changed.err, has("router_aux_loss_coef") && has("0.05"));

  const Outcome dense = train("llama", {"--max_steps=1", "--router_aux_loss_coef=0.1"});
  CHECK(dense.status != 0);
  CHECK_THAT(dense.err, has("the model has no experts"));
  CHECK(train("llama", {"--max_steps=1", "--router_aux_loss_coef=0"}).status == 0);
}

}  // namespace strain::test
