// Tests how --config is parsed, without running anything.
#include <fmt/core.h>

#include <cstdlib>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/unit/config/command.h"

namespace strain::test {
namespace {

using Texts = std::vector<std::string>;
using Cases = std::vector<std::pair<std::string, std::string>>;

// This takes lines 1 to 3.
constexpr const char* kNoData = "task: sft\nmodel_name_or_path: m\noutput_dir: o\n";
constexpr const char* kHandbookData =
    "dataset_mixture:\n  datasets:\n    - {id: a/b, split: x}\n  test_split_size: 5\ndo_eval: "
    "true\neval_strategy: epoch\n";

Flags parse_recipe(const std::string& command, const std::string& recipe, const std::string& flags = "") {
  const ScratchDir folder;
  return parse(fmt::format("{} --config {}{}{}", command, folder.write("r.yaml", recipe),
                           flags.empty() ? "" : " ", flags));
}

// The keys start on line 5.
TrainFlags with_keys(const std::string& keys, const std::string& flags = "") {
  return std::get<TrainFlags>(parse_recipe("train", kNoData + ("train_file: f\n" + keys), flags));
}

// The keys start on line 4.
TrainFlags with_data(const std::string& keys, const std::string& flags = "") {
  return std::get<TrainFlags>(parse_recipe("train", kNoData + keys, flags));
}

TEST_CASE("a recipe's keys are flags, in any of YAML's forms") {
  const TrainFlags flags = with_keys(R"(
learning_rate: &rate 2e-5   # a comment
weight_decay: *rate
max_steps: 10_000
bf16: Yes
save_strategy: "no"
evaluation_strategy: no
run_name: 2024_01
add_tokens: ["[a]", '{}', null-like, "a, b"]
report_to:
- csv
- tensorboard
source_prefix: |
  two
  lines
model_revision: ~
<<: {seed: 7, max_steps: 1}
)");
  CHECK(flags.engine.learning_rate == 2e-5);
  CHECK(flags.engine.weight_decay == 2e-5);
  CHECK(flags.max_steps == 10000);
  CHECK(flags.seed == 7);
  CHECK((flags.engine.bf16 == true && flags.report.csv && flags.report.tensorboard));
  CHECK(flags.checkpoints.save_strategy == SaveStrategy::kNo);
  CHECK(flags.report.run_name == "2024_01");
  CHECK(flags.model.tokens == Texts{"[a]", "{}", "null-like", "a, b"});
  CHECK(flags.data.recipe.source_prefix == "two\nlines\n");
  CHECK(flags.model.model_revision.empty());
}

TEST_CASE("null means no limit where it does in TRL") {
  CHECK(with_keys("max_length: null\n").data.recipe.length_within(4096) == 4096);
  CHECK(with_keys("max_length: null\n", "--max_length 9").data.recipe.length_within(4096) == 9);
  CHECK(with_keys("max_grad_norm: null\n").engine.max_grad_norm == 0);
}

TEST_CASE("the command line wins over a key, its aliases and the keys that would undo it") {
  CHECK(with_keys("seed: 1\n", "--seed 2").seed == 2);
  CHECK(with_keys("add_tokens: [a]\n", "--add_tokens b").model.tokens == Texts{"b"});
  CHECK_FALSE(with_keys("report_to: [mlflow, wandb]\n", "--report_to csv").report.wandb);
  CHECK_NOTHROW(with_keys("push_to_hub: true\n", "--push_to_hub false"));
  CHECK(with_keys("max_seq_length: 8\n", "--block-size 9").data.recipe.max_seq_length == 9);
  CHECK(with_keys("max_seq_length: 8\n", "--max_length 9").data.recipe.max_seq_length == 9);
  CHECK_FALSE(with_keys("max_steps: 8\n", "--num_train_epochs 1").max_steps);
  CHECK(with_keys("bf16: true\n", "--fp16 false").engine.bf16 == true);
  for (const char* flag : {"--fp16", "--bf16 false"})
    CHECK(with_keys("bf16: true\ndtype: bfloat16\n", flag).engine.bf16 != true);
  CHECK_FALSE(with_keys("eval_strategy: epoch\nvalidation_file: v\n", "--do_eval false").data.may_evaluate);
  CHECK_NOTHROW(with_keys("lr_scheduler_type: cosine_with_min_lr\nlr_scheduler_kwargs: {min_lr: 0}\n",
                          "--lr_scheduler_type linear"));
}

TEST_CASE("a recipe's revision belongs to its own model") {
  CHECK(with_keys("model_revision: v2\n", "--model_name_or_path m").model.model_revision == "v2");
  const TrainFlags other = with_keys("model_revision: v2\n", "--model_name_or_path other");
  CHECK(other.model.model_revision.empty());
  CHECK_THAT(lines(other.notes), has("r.yaml: --model_name_or_path replaces model_revision"));
}

TEST_CASE("the flag --train_file replaces all of a recipe's data keys") {
  const TrainFlags alone = with_data(kHandbookData, "--train_file t");
  CHECK(
      (alone.data.mixture.parts.empty() && alone.data.train_files == Texts{"t"} && !alone.data.holds_out()));
  CHECK_THAT(lines(alone.notes), has("--train_file replaces dataset_mixture") &&
                                     has("do_eval, eval_strategy: nothing is evaluated"));
  CHECK(with_data(kHandbookData, "--train_file t --validation_file v").eval_strategy == EvalStrategy::kEpoch);
  const DataFlags named =
      with_data("dataset_name: d\ndataset_config: c\ndataset_test_split: s\n", "--train_file t").data;
  CHECK((named.dataset_name + named.dataset_config_name + named.dataset_test_split).empty());
  CHECK(with_data("dataset_name: d\ndataset_config: c\n", "--dataset_name e").data.dataset_config_name ==
        "c");
  CHECK(with_data(kHandbookData, "--dataset_name e").data.mixture.parts.empty());
}

TEST_CASE("the keys that cannot change the result are listed in one note") {
  const TrainFlags flags = with_keys(
      "log_level: info\nhub_model_id: x\ngradient_checkpointing_kwargs:\n  use_reentrant: false\nfsdp: "
      "[]\nuse_liger_kernel: true\n");
  REQUIRE(flags.notes.size() == 1);
  CHECK_THAT(flags.notes[0],
             has("no effect: log_level, hub_model_id, gradient_checkpointing_kwargs, use_liger_kernel"));
  const TrainFlags twice = with_keys("seed: 1\nseed: 2\n");
  CHECK(twice.seed == 2);
  CHECK_THAT(lines(twice.notes), has("line 5: seed has no effect, because line 6 sets it again"));
}

TEST_CASE("each command takes from a recipe the keys that it has a use for") {
  const std::string recipe =
      kNoData + std::string(kHandbookData) + "max_length: 64\nbf16: true\npush_to_hub: true\n";
  const auto evaluate = std::get<EvaluateFlags>(parse_recipe("evaluate", recipe));
  CHECK((evaluate.data.recipe.max_seq_length == 64 && evaluate.precision == DType::kBf16 &&
         evaluate.data.holds_out()));
  CHECK_THAT(lines(evaluate.notes), has("strain evaluate does not use output_dir, push_to_hub"));
  CHECK(std::get<EvaluateFlags>(parse_recipe("evaluate", recipe, "--validation_file v"))
            .data.mixture.parts.empty());
  const auto generate = std::get<GenerateFlags>(parse_recipe("generate", recipe));
  CHECK((generate.decoding.task == "sft" && !generate.decoding.max_length));
  CHECK(std::get<DownloadFlags>(parse_recipe("download", recipe)).data.mixture.parts.size() == 1);
  CHECK(std::get<PlanFlags>(parse_recipe("plan", recipe, "--push_to_hub no")).train.engine.bf16 == true);
}

TEST_CASE("a recipe sets the variables under env, and never shows their values") {
  const TrainFlags flags = with_keys("env:\n  STRAIN_DATA_CACHE: secret-place\n");
  unsetenv("STRAIN_DATA_CACHE");
  CHECK(flags.data.cache_folder == "secret-place");
  CHECK_THAT(lines(flags.notes), has("env sets STRAIN_DATA_CACHE") && !has("secret"));
  CHECK_THROWS_WITH(with_keys("hub_token: secret\n"), has("HF_TOKEN") && !has("secret"));
}

TEST_CASE("a mistake in a recipe gets one message, with the file and the line") {
  for (const auto& [keys, message] : Cases{
           {"seed: 1\nlearning_rate: fast\n", "line 6: --learning_rate is \"fast\""},
           {"learning_rat: 1\n",
            "line 5: --learning_rat is not a flag of strain train. Did you mean --learning_rate?"},
           {"push_to_hub: true\n", "line 5: --push_to_hub is not supported"},
           {"seed: [1, 2]\n", "line 5: seed is a list of 2 values"},
           {"deepspeed:\n  stage: 2\n", "line 5: deepspeed takes no nested"},
           {"config: other.yaml\n", "line 5: one recipe cannot name another"},
           {"env: [a]\n", "line 5: env is not a mapping"},
           {"bf16: true\nfp16: true\n", "r.yaml, line 6."},
           {"seed: 1\n  bf16: true\n", "line 6: "},
           {"run_name: \"open\nseed: 1\n", "a quotation mark on or before this line is never closed"},
           {"add_tokens:\n\t- a\n", "line 6: this line or the one before is indented with a tab"},
           {"seed:\u00a01\nbf16: true\n", "a no-break space"},
           {"---\nseed: 1\n", "line 6: this does not belong to the document above it"},
           {"run_name: &a [*a]\n", "line 5: this alias lies inside its own anchor"},
           {"run_name: !!python/name:os.getcwd x\n", "line 5: strain does not know the tag"},
           {"run_name: " + std::string(5000, '['), "nested too deeply"},
           {"lr_scheduler_kwargs: {power: 2}\n", "line 5: power of --lr_scheduler_kwargs is not supported"},
           {"datasets: [{path: d}]\n", "line 5: datasets and train_file both give the records"},
       }) {
    CAPTURE(keys.substr(0, 80));
    CHECK_THROWS_WITH(with_keys(keys), has("r.yaml, line ") && has(message) && !has("\n"));
  }
  for (const char* recipe : {"", "- a\n", "learning_rate=1\n", ",", "a: 1\n...\n,"})
    CHECK_THROWS_WITH(parse_recipe("train", recipe), has("r.yaml, line ") && !has("\n"));
  CHECK_THROWS_WITH(parse("train --config absent.yaml"),
                    has("absent.yaml") && has("the recipe") && !has("\n"));
  CHECK_THROWS_WITH(with_keys("seed: x\nbf16: y2\n"), has("mistake 1 of 2") && has("line 6"));
}

TEST_CASE("a short recipe cannot grow without limit through its aliases") {
  std::string keys = "a0: &a0 [x, x]\n";
  for (int level = 1; level < 25; ++level)
    keys += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}]\n", level, level - 1);
  CHECK_THROWS_WITH(with_keys(keys), has("too large once its aliases are written out"));
}

TEST_CASE("a mistake in a mixture gets one message, with the file and the line") {
  for (const auto& [keys, message] : Cases{
           {"datasets: a\n", "line 4: datasets is not a list"},
           {"datasets:\n- name: c\n", "line 5: this data set has no path"},
           {"datasets:\n- path: a\n  weight: 1\n", "line 6: an entry of datasets has no key \"weight\""},
           {"datasets:\n- {path: a, fraction: 1}\n- path: b\n",
            "line 6: only some of the data sets have a fraction"},
           {"datasets:\n- {path: a, fraction: -1}\n", "line 5: fraction is \"-1\""},
           {"datasets:\n- {path: a, fraction: 0}\n", "line 4: datasets has no data set to train on"},
           {"datasets:\n- path: json\n", "line 5: the path json names a format, but no files"},
           {"datasets:\n- {path: json, data_files: a, split: test}\n", "no files for the split \"test\""},
           {"datasets:\n- {path: a, split: 'train[:5%]'}\n", "the name of one whole split"},
           {"datasets: [{path: a}]\ntest_split_size: 1.5\n", "line 5: test_split_size is \"1.5\""},
           {"dataset_name: a\ntest_split_size: 0.1\n", "line 5: test_split_size belongs with datasets"},
           {"dataset_mixture:\n  datasets:\n  - {id: a, weight: 2}\n", "line 6: weight is \"2\""},
           {"datasets: [{path: a}]\ndataset_mixer: {a: 1}\n",
            "line 5: dataset_mixer cannot stand beside datasets"},
           {"dataset_mixer: {a: 1}\ndataset_splits: [dev]\n", "line 5: the split \"dev\" has neither"},
       }) {
    CAPTURE(keys);
    CHECK_THROWS_WITH(with_data(keys), has(message) && !has("\n"));
  }
}

TEST_CASE("a mixture's parts are named by what tells them apart") {
  const auto names = [](const std::string& list) {
    Texts all;
    for (const MixturePart& part : with_data("datasets: " + list).data.mixture.parts)
      all.push_back(part.name);
    return all;
  };
  CHECK(names("[{path: x/chat}, {path: json, data_files: d/my maths.jsonl.gz}]") ==
        Texts{"chat", "my_maths"});
  CHECK(names("[{path: x/chat}, {path: json, data_files: maths/*.jsonl}]") == Texts{"chat", "maths"});
  CHECK(names("[{path: x/a, split: s}, {path: x/a, split: t}]") == Texts{"s", "t"});
  CHECK(names("[{path: x/a, name: en}, {path: x/b}, {path: y/b/}]") == Texts{"a_en", "b", "b_2"});
}

}  // namespace
}  // namespace strain::test
