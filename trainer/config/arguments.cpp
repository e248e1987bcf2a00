#include "trainer/config/arguments.h"

#include <algorithm>

#include "posix/environment.h"
#include "runtime/error.h"
#include "trainer/config/subcommands.h"
#include "trainer/config/values.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

// The plugin passes its option on in a variable. That is the default for `flag`.
template <class T>
void add_plugin_override(std::optional<Override<T>>& flag, const char* variable, const char* plugin_option,
                         Override<T> (*read)(const Given&), Arguments& arguments) {
  const Given given{variable, environment_variable(variable)};
  if (given.text.empty()) return;
  arguments.mistakes.collect([&] {
    const Override<T> plugin{read(given).value,
                             fmt::format("{}={} ({})", plugin_option, given.text, variable)};
    if (!flag) {
      flag = plugin;
    } else if (flag->value != plugin.value) {
      arguments.train.notes.push_back(flag->origin + " overrides " + plugin.origin);
    }
  });
}

void add_plugin_variables(Arguments& arguments) {
  EngineFlags& engine = arguments.train.engine;
  if (engine.deepspeed.empty()) engine.deepspeed = environment_variable("STRAIN_DEEPSPEED_CONFIG");
  add_plugin_override(engine.zero_stage, "STRAIN_ZERO_STAGE", "--deepspeed-zero", read_zero_stage, arguments);
  add_plugin_override(engine.offload, "STRAIN_OFFLOAD", "--deepspeed-offload", read_offload, arguments);
}

void check_evaluation(Arguments& arguments) {
  TrainFlags& train = arguments.train;
  if (train.data.must_evaluate && !train.data.holds_out() &&
      !arguments.mistakes.mention("--task --validation_file --validation_split_percentage --dataset_name")) {
    arguments.mistakes.add(
        "--do_eval, --eval_strategy and --eval_on_start need records to evaluate on. Add --validation_file.");
  }
  if (train.eval_steps && train.eval_strategy != EvalStrategy::kSteps) {
    train.notes.emplace_back("--eval_steps has no effect without --eval_strategy steps");
  }
}

TrainFlags finish_train(Command command, Arguments& arguments) {
  TrainFlags& train = arguments.train;
  const ModelFlags& model = train.model;
  if (model.model_name_or_path.empty() &&
      ((model.config_name + model.model_type).empty() || model.tokenizer_name.empty()) &&
      !arguments.mistakes.mention("--model_name_or_path --config_name --model_type --tokenizer_name")) {
    arguments.mistakes.add(
        "there is no model to train. Give --model_name_or_path. To start from random weights instead, give "
        "--tokenizer_name with --config_name or --model_type.");
  }
  if (command != kPreview && train.output_dir.empty()) report_missing(arguments, "--output_dir", "out");
  check_evaluation(arguments);
  if (train.engine.warmup_ratio > 0 && train.engine.warmup_steps > 0) {
    train.notes.emplace_back("--warmup_ratio has no effect, because --warmup_steps is given");
  }
  add_plugin_variables(arguments);
  return train;
}

PlanFlags finish_plan(Arguments& arguments) {
  constexpr int kUsualRanksPerNode = 8;
  PlanFlags& plan = arguments.plan;
  Mistakes& mistakes = arguments.mistakes;
  const ModelFlags& model = arguments.train.model;
  if ((model.model_name_or_path + model.config_name + model.model_type).empty() &&
      !mistakes.mention("--config_name --model_type")) {
    report_missing(arguments, "--model_name_or_path", "google-t5/t5-small");
  }
  if (plan.ranks_per_node > plan.world_size && !mistakes.mention("--world_size")) {
    mistakes.add(fmt::format(
        "--ranks_per_node {} is more than --world_size {}, which counts the ranks of all nodes. Raise "
        "--world_size.",
        plan.ranks_per_node, plan.world_size));
  }
  if (plan.ranks_per_node == 0) plan.ranks_per_node = std::min(plan.world_size, kUsualRanksPerNode);
  if (model.use_cpu && plan.gpu_memory_bytes) {
    mistakes.add(
        "--gpu_memory is given with --use_cpu. Drop one of them; --node_memory limits a run on the CPU.");
  }
  add_plugin_variables(arguments);
  plan.train = arguments.train;
  plan.json = arguments.json;
  return plan;
}

ExportFlags finish_export(Arguments& arguments) {
  // After another mistake the count is unreliable, since a bad flag may have taken an operand for its value.
  if (arguments.operands.size() != 2 && arguments.mistakes.empty()) {
    arguments.mistakes.add(
        "strain export takes a checkpoint and a destination, as in strain export out/checkpoint-500 model.");
  }
  arguments.operands.resize(2);
  return {arguments.operands[0], arguments.operands[1], arguments.exporting.dtype,
          arguments.exporting.max_shard_size, arguments.train.model};
}

// Only `export` takes operands. Stray words usually come from one value without quotes, so they count as
// one mistake.
void check_operands(Command command, Arguments& arguments) {
  const std::vector<std::string>& words = arguments.operands;
  const auto stray = std::ranges::find_if(
      words, [&](const std::string& word) { return command != kExport || word.starts_with('-'); });
  if (stray == words.end()) return;
  arguments.mistakes.add(fmt::format(
      "{} belongs to no flag. Put quotes around a value that has spaces, and see strain {} --help.",
      in_quotes(*stray), std::ranges::find(subcommands(), command, &Subcommand::command)->name));
}

DType precision_of(const EngineFlags& flags) {
  if (flags.fp16 == true) return DType::kFp16;
  return flags.bf16 == true ? DType::kBf16 : DType::kFp32;
}

}  // namespace

Flags finish(Command command, Arguments& arguments) {
  const TrainFlags& shared = arguments.train;
  const ModelFlags& model = shared.model;
  check_operands(command, arguments);
  finish_adapter(command, arguments);
  finish_quantization(command, arguments);
  for (const auto check : {finish_data, finish_task, finish_decoding, finish_checkpoint, finish_trl})
    check(command, arguments);
  if (shared.engine.fp16 == true && shared.engine.bf16 == true) {
    arguments.mistakes.add("--fp16 and --bf16 are both given. A run has one precision: drop one of them.");
  }
  arguments.train.model.chat_template = shared.data.recipe.chat_template;
  if (command == kTrain) return finish_train(command, arguments);
  if (command == kPreview)
    return PreviewFlags{finish_train(command, arguments), arguments.examples, arguments.json};
  if (command == kPlan) return finish_plan(arguments);
  if (command == kSelftest) return SelftestFlags{model.use_cpu};
  if (command == kDownload) return DownloadFlags{model, shared.data};
  if (command == kExport) return finish_export(arguments);
  if (command == kTokenize) {
    if ((model.tokenizer_name + model.model_name_or_path).empty() &&
        !arguments.mistakes.mention("--model_name_or_path")) {
      report_missing(arguments, "--tokenizer_name", "google-t5/t5-small");
    }
    return TokenizeFlags{model};
  }
  if (model.model_name_or_path.empty())
    report_missing(arguments, "--model_name_or_path", "google-t5/t5-small");
  const DType precision = precision_of(shared.engine);
  if (command == kGenerate) {
    return GenerateFlags{model,          shared.data.recipe, shared.evaluation.decoding,
                         precision,      shared.seed,        arguments.prompts,
                         arguments.json, shared.notes,       arguments.batch_inference};
  }
  return EvaluateFlags{model,       shared.data,    shared.evaluation, precision,
                       shared.seed, arguments.json, shared.notes,      shared.no_memory_check};
}

}  // namespace strain::config
