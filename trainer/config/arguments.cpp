#include "trainer/config/arguments.h"

#include <algorithm>
#include <cstdlib>

#include "runtime/error.h"
#include "trainer/config/values.h"

namespace strain::config {
namespace {

std::optional<Given> variable(const char* variable_name) {
  const char* value = std::getenv(variable_name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return Given{variable_name, value};
}

template <class T>
void add_plugin_override(std::optional<Override<T>>& flag, const char* variable_name,
                         const char* plugin_option, Override<T> (*read)(const Given&),
                         std::vector<std::string>& notes) {
  const auto given = variable(variable_name);
  if (!given) return;
  const Override<T> plugin{read(*given).value,
                           fmt::format("{}={} ({})", plugin_option, given->text, variable_name)};
  if (!flag) {
    flag = plugin;
  } else if (flag->value != plugin.value) {
    notes.push_back(flag->origin + " overrides " + plugin.origin);
  }
}

void add_plugin_variables(EngineFlags& engine, std::vector<std::string>& notes) {
  if (const auto file = variable("STRAIN_DEEPSPEED_CONFIG"); file && engine.deepspeed.empty()) {
    engine.deepspeed = file->text;
  }
  add_plugin_override(engine.zero_stage, "STRAIN_ZERO_STAGE", "--deepspeed-zero", read_zero_stage, notes);
  add_plugin_override(engine.offload, "STRAIN_OFFLOAD", "--deepspeed-offload", read_offload, notes);
}

void check_evaluation(TrainFlags& train) {
  if (train.data.must_evaluate && !train.data.holds_out()) {
    throw Error(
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
      ((model.config_name + model.model_type).empty() || model.tokenizer_name.empty())) {
    throw Error(
        "there is no model to train. Give --model_name_or_path, or --tokenizer_name with "
        "--config_name or --model_type to start from random weights.");
  }
  require(command == kPreview || !train.output_dir.empty(), "--output_dir", "out");
  check_evaluation(train);
  if (train.engine.warmup_ratio > 0 && train.engine.warmup_steps > 0) {
    train.notes.emplace_back("--warmup_ratio has no effect: --warmup_steps wins");
  }
  add_plugin_variables(train.engine, train.notes);
  return train;
}

PlanFlags finish_plan(const Arguments& arguments) {
  constexpr int kUsualRanksPerNode = 8;
  PlanFlags plan = arguments.plan;
  plan.train = arguments.train;
  plan.json = arguments.json;
  const ModelFlags& model = plan.train.model;
  require(!(model.model_name_or_path + model.config_name + model.model_type).empty(), "--model_name_or_path",
          "google-t5/t5-small");
  if (plan.ranks_per_node > plan.world_size) {
    throw Error(
        "--ranks_per_node {} is more than --world_size {}, the ranks of all nodes. Raise --world_size.",
        plan.ranks_per_node, plan.world_size);
  }
  if (plan.ranks_per_node == 0) plan.ranks_per_node = std::min(plan.world_size, kUsualRanksPerNode);
  if (model.use_cpu && plan.gpu_memory_bytes) {
    throw Error(
        "--gpu_memory is given with --use_cpu. Drop one of them; --node_memory limits a run on the CPU.");
  }
  add_plugin_variables(plan.train.engine, plan.train.notes);
  return plan;
}

DType precision_of(const EngineFlags& flags) {
  if (flags.fp16 != true) return flags.bf16 == true ? DType::kBf16 : DType::kFp32;
  if (flags.bf16 == true)
    throw Error("--fp16 and --bf16 are both given. A run has one precision: drop one of them.");
  return DType::kFp16;
}

}  // namespace

Flags finish(Command command, Arguments arguments) {
  for (const auto check : {finish_data, finish_decoding, finish_checkpoint}) check(command, arguments);
  arguments.train.model.chat_template = arguments.train.data.recipe.chat_template;
  if (command == kTrain) return finish_train(command, arguments);
  if (command == kPreview)
    return PreviewFlags{finish_train(command, arguments), arguments.examples, arguments.json};
  if (command == kPlan) return finish_plan(arguments);
  const TrainFlags& shared = arguments.train;
  const ModelFlags& model = shared.model;
  if (command == kSelftest) return SelftestFlags{model.use_cpu};
  if (command == kDownload) return DownloadFlags{model, shared.data};
  if (command == kExport) {
    if (arguments.operands.size() != 2) {
      throw Error(
          "strain export takes a checkpoint and a destination, as in strain export out/checkpoint-500 "
          "model.");
    }
    return ExportFlags{arguments.operands[0], arguments.operands[1], arguments.exporting.dtype,
                       arguments.exporting.max_shard_size, model};
  }
  if (command == kTokenize) {
    require(!(model.tokenizer_name + model.model_name_or_path).empty(), "--tokenizer_name",
            "google-t5/t5-small");
    return TokenizeFlags{model};
  }
  require(!model.model_name_or_path.empty(), "--model_name_or_path", "google-t5/t5-small");
  const DType precision = precision_of(shared.engine);
  if (command == kGenerate) {
    return GenerateFlags{model,          shared.data.recipe, shared.evaluation.decoding,
                         precision,      shared.seed,        arguments.prompts,
                         arguments.json, shared.notes};
  }
  return EvaluateFlags{model,       shared.data,    shared.evaluation, precision,
                       shared.seed, arguments.json, shared.notes,      shared.no_memory_check};
}

}  // namespace strain::config
