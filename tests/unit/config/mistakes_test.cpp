// One error lists every mistake in a command line or a configuration, and no mistake is reported twice.
#include <fmt/core.h>

#include "tests/support/catch.h"
#include "tests/unit/config/command.h"
#include "trainer/config/words.h"

namespace strain::test {
namespace {

// Checks that the error has exactly one numbered line for each of `expected`.
void check_lists(const std::string& error, const std::vector<std::string>& expected) {
  INFO(error);
  const std::vector<std::string> found = config::split(error, '\n');
  REQUIRE(found.size() == expected.size());
  for (size_t index = 0; index < expected.size(); ++index) {
    CHECK_THAT(found[index],
               has(fmt::format("mistake {} of {}: ", index + 1, expected.size())) && has(expected[index]));
  }
}

TEST_CASE("every kind of mistake in the flags is reported in one error") {
  check_lists(
      error_of([] {
        parse(
            "train --learning_rat 1 --model_init_kwargs q v --seed --task sft --max_steps many "
            "--optim lion --bf16 --fp16 --train_file f --dataset_name d --run_name my first run");
      }),
      {"Did you mean --learning_rate?", "--model_init_kwargs is not supported", "--seed needs a value",
       "--max_steps is \"many\"", "--optim lion is not supported", "\"first\" belongs to no flag",
       "both give the records", "one precision", "no model to train", "--output_dir is required"});
  check_lists(error_of([] { parse("train"); }),
              {"--task is required", "--train_file is required", "no model", "--output_dir is required"});
  check_lists(error_of([] { train("--foo --bar=1 --foo"); }), {"--foo is not a flag", "--bar is not a flag"});
}

TEST_CASE("one mistake in the flags causes no others") {
  const std::string no_task = "train --model_name_or_path m --train_file f --output_dir o ";
  const std::string no_model = "train --task sft --train_file f --output_dir o ";
  const std::string no_data = "train --task sft --model_name_or_path m --output_dir o ";
  const std::string complete = no_task + "--task sft ";
  for (const auto& [words, message] : std::vector<std::pair<std::string, std::string>>{
           {no_task + "--task sftt", "--task is \"sftt\""},
           {no_task + "--taks sft", "Did you mean --task?"},
           {no_task + "--task", "--task needs a value"},
           {no_task + "--task --seed 1", "--task needs a value"},
           {no_task + "--do_eval", "--task is required"},
           {no_task + "--task mlmm --do_eval --predict_with_generate", "--task is \"mlmm\""},
           {no_task + "--task summary --max_length 8 --block_size 4", "--task is \"summary\""},
           {no_task + "--run_name --task sft", "--run_name needs a value"},
           {no_model + "--model m", "Did you mean --model_name_or_path?"},
           {no_model + "--model_name_or_path=", "is a shell variable unset?"},
           {no_model + "--config_name c --tokenizer t", "Did you mean --tokenizer_name?"},
           {no_data + "--train_files a b", "Did you mean --train_file?"},
           {no_data + "--dataset d --do_eval", "Did you mean --dataset_name?"},
           {complete + "--do_eval --eval_file v", "Did you mean --validation_file?"},
           {complete + "--do_eval --validation_split_percentage 100", "below 100"},
           {complete + "--fsdp full_shard auto_wrap", "--fsdp is not supported"},
           {complete + "--xyzzy 1 2 3", "--xyzzy is not a flag"},
           {complete + "--json true", "--json is not for strain train"},
           {complete + "--source_prefix sum it up", "\"it\" belongs to no flag"},
           {"plan --config_name c --world_size eight --ranks_per_node 4", "--world_size is \"eight\""},
           {"evaluate --task mlm --model_name_or_path m --validation_fiel v", "Did you mean"},
           {"export --verbose a b", "--verbose is not a flag"},
           {"export --dtype a b", "--dtype is \"a\""},
           {"tokenize --model m", "Did you mean --model_name_or_path?"},
       }) {
    INFO(words);
    CHECK_THROWS_WITH(parse(words), has(message) && !has("\n"));
  }
}

TEST_CASE("every bad key of a configuration is reported in one error, in the order of the lines") {
  check_lists(error_of([] {
                configured(
                    "train_batch_size: 0\n"
                    "amp: {enabled: true}\n"
                    "optimizer: {type: 'AdamW', params: {lr: 1,\n"
                    "  eps: -1}}\n"
                    "scheduler: {type: 'LRRangeTest'}\n"
                    "zero_optimization: {stage: 4,\n"
                    "  offload_optimizer: {device: 'disk'}}\n",
                    "--learning_rate 2");
              }),
              {"line 1: train_batch_size", "line 2: amp", "--learning_rate 2", "line 4: optimizer.params.eps",
               "line 5: scheduler.type", "line 6: zero_optimization.stage", "line 7: "});
  check_lists(error_of([] { configured("scheduler: {type: 'OneCycle'}"); }),
              {"cycle_min_lr", "cycle_max_lr"});
}

TEST_CASE("one bad key in a configuration causes no other mistakes") {
  for (const char* text : {
           "zero_optimization: 2",
           "zero_optimization: [2]",
           "optimizer: 'AdamW'",
           "optimizer: [1]",
           "optimizer: {type: 'Adam', params: 3}",
           "optimizer: {type: 'Adam', params: {betas: 0.9}}",
           "optimizer: {type: 'Lamb', params: {betas: [0.9, 0.99, 0.999], max_grad_norm: 1}}",
           "scheduler: {type: 'OneCycle', params: 3}",
           "scheduler: {type: 'OneCycle', params: {cycle_min_lr: -1, cycle_max_lr: 2}}",
           "scheduler: {type: 'OneCycle', params: {cycle_min_lr: 1, cycle_max_lr: 'high'}}",
           "fp16: true",
           "train_batch_size: 7, train_micro_batch_size_per_gpu: 2, gradient_accumulation_steps: 3.5",
       }) {
    INFO(text);
    CHECK_THROWS_WITH(configured(text), has("ds.json, line 1: ") && !has("\n"));
  }
}

}  // namespace
}  // namespace strain::test
