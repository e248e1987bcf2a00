#include "trainer/config/options.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/error.h"
#include "trainer/config/values.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

EvalStrategy eval_strategy(const Given& given) {
  const std::string word = choice(given, "no steps epoch");
  if (word == "no") return EvalStrategy::kNo;
  return word == "steps" ? EvalStrategy::kSteps : EvalStrategy::kEpoch;
}

std::string scheduler(const Given& given) {
  return choice(given, "linear cosine cosine_with_min_lr constant constant_with_warmup",
                "cosine_with_restarts polynomial inverse_sqrt reduce_lr_on_plateau "
                "cosine_warmup_with_min_lr warmup_stable_decay greedy");
}

std::optional<int64_t> step_limit(const Given& given) {
  if (to_number(given.text) == -1) return std::nullopt;
  return count(given);
}

// Parses a memory size in Slurm's units, which are powers of 1024. A number without a unit is refused,
// because Slurm would read it as MiB.
int64_t size_bytes(const Given& given) {
  const std::string text = ascii_lower_case(given.text);
  const size_t unit = text.find_first_of("mgt");
  if (unit != std::string::npos) {
    const std::string rest = text.substr(unit + 1);
    const auto amount =
        to_number(trimmed(std::string_view(text).substr(0, unit)), Range{1e-3, 1e6, false, ""});
    const int shift = 20 + 10 * static_cast<int>(std::string_view("mgt").find(text[unit]));
    if (amount && (rest.empty() || rest == "b" || rest == "ib"))
      return std::llround(std::ldexp(*amount, shift));
  }
  reject(given, "a size with M, G or T, such as 40G");
}

// Parses a file size as transformers does: units are powers of 1000, and a number without a unit is bytes.
int64_t file_bytes(const Given& given) {
  const std::string text = ascii_lower_case(given.text);
  const size_t unit = text.size() > 2 && text.ends_with('b')
                          ? std::string_view("kmgt").find(text[text.size() - 2])
                          : std::string::npos;
  const bool bare = unit == std::string::npos;
  const auto amount =
      to_number(trimmed(std::string_view(text).substr(0, text.size() - (bare ? 0 : 2))), kPositive);
  const double bytes = amount.value_or(0) * (bare ? 1 : std::pow(1000, unit + 1));
  if (bytes < 1 || bytes > 1e18) reject(given, "a size in bytes, or with KB, MB, GB or TB, such as 5GB");
  return std::llround(bytes);
}

// Splits the text at the commas that are not inside a JSON list, object or string.
std::vector<std::string> split_pairs(const std::string& text) {
  std::vector<std::string> pairs(1);
  int depth = 0;
  bool is_quoted = false;
  for (const char letter : text) {
    if (letter == '"' && !pairs.back().ends_with('\\')) is_quoted = !is_quoted;
    if (!is_quoted) depth += letter == '[' || letter == '{' ? 1 : letter == ']' || letter == '}' ? -1 : 0;
    letter == ',' && depth == 0 && !is_quoted ? void(pairs.emplace_back()) : pairs.back().push_back(letter);
  }
  if (pairs.back().empty()) pairs.pop_back();
  return pairs;
}

// Each value is JSON, but Python's True, False and None are accepted too.
void add_overrides(Arguments& arguments, const Given& given) {
  for (const std::string& pair : split_pairs(name(given))) {
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos) reject(given, "a list such as n_layer=4,resid_pdrop=0");
    std::string value(trimmed(std::string_view(pair).substr(equals + 1)));
    if (value == "True" || value == "False") value = ascii_lower_case(value);
    arguments.train.model.config_overrides.emplace_back(trimmed(std::string_view(pair).substr(0, equals)),
                                                        value == "None" ? "null" : value);
  }
}

DType dtype(const Given& given) {
  const std::string word = choice(given, "fp32 bf16 fp16");
  return word == "fp32" ? DType::kFp32 : word == "bf16" ? DType::kBf16 : DType::kFp16;
}

constexpr Range kSeconds{1, 1e7, false, "a number of seconds from 1 to 10000000"};
constexpr Range kRanks{1, 1 << 20, true, "a whole number from 1 to 1048576"};
constexpr Range kSeed{0, 4294967295, true, "a whole number from 0 to 4294967295"};
constexpr Range kEpochs{kPositive.lowest, kLargestCount, false, "a number above 0, up to 2147483647"};

// The headings of --help, in the same order as in strain(1).
constexpr std::array<std::string_view, 14> kGroups{
    "Recipe",   "Model",        "Adapters", "Data",    "Task",       "Preferences", "Classification",
    "Decoding", "Optimization", "Engine",   "Machine", "Evaluation", "Output",      "Checkpoints"};

// clang-format off
constexpr std::array kOptions = std::to_array<Option>({
  {"model_name_or_path", "MODEL", kWithModel | kTokenize | kDownload | kExport, "Model", "A Hugging Face model folder or hub name",
   SET(train.model.model_name_or_path, name(given))},
  {"model_revision", "REVISION", kWithModel | kTokenize | kDownload | kExport, "Model", "The model's branch, tag or commit on the hub [main]",
   SET(train.model.model_revision, revision(given))},
  {"config_name", "MODEL", kWithModel | kDownload | kExport, "Model", "Where to find config.json [with the model]",
   SET(train.model.config_name, name(given))},
  {"tokenizer_name", "MODEL", kWithModel | kTokenize | kDownload | kExport, "Model", "Where to find the tokenizer [with the model]",
   SET(train.model.tokenizer_name, name(given))},
  {"model_type", "TYPE", kTrain, "Model", "Start from random weights, with this model type's default configuration",
   SET(train.model.model_type, name(given))},
  {"config_overrides", "LIST", kTrain, "Model", "Changes to config.json, such as n_layer=4,resid_pdrop=0",
   add_overrides},
  {"pad_token", "TEXT", kTrain, "Model", "The padding token; a new one is added to the vocabulary",
   SET(train.model.pad_token, name(given))},
  {"add_special_tokens", "TEXT...", kTrain, "Model", "Special tokens to add to the vocabulary",
   ADD(train.model.special_tokens, name(given))},
  {"add_tokens", "TEXT...", kTrain, "Model", "Ordinary tokens to add to the vocabulary",
   ADD(train.model.tokens, name(given))},

  {"no_shuffle", "", kTrain, "Data", "Train on the data in file order",
   SET(train.no_shuffle, boolean(given))},
  {"seed", "N", kWithModel, "Data", "The seed for shuffling, masking, dropout, random weights and sampling [42]",
   SET(train.seed, count(given, kSeed))},

  {"num_train_epochs", "X", kTrain, "Optimization", "The number of passes over the training data [3]",
   SET(train.num_train_epochs, number(given, kEpochs))},
  {"max_steps", "N", kTrain, "Optimization", "Train for N optimizer steps; overrides --num_train_epochs",
   SET(train.max_steps, step_limit(given))},
  {"per_device_train_batch_size", "N", kTrain, "Optimization", "Examples in each rank's micro-batch [8]",
   SET(train.engine.per_device_train_batch_size, count(given))},
  {"gradient_accumulation_steps", "N", kTrain, "Optimization", "Micro-batches per optimizer step [1]",
   SET(train.engine.gradient_accumulation_steps, count(given))},
  {"learning_rate", "X", kTrain, "Optimization", "The peak learning rate [5e-5; dpo: 1e-6; reward: 1e-4]",
   SET(train.engine.learning_rate, number(given, kNonNegative))},
  {"lr_scheduler_type", "NAME", kTrain, "Optimization", "linear, cosine, cosine_with_min_lr, constant or constant_with_warmup [linear]",
   SET(train.engine.lr_scheduler_type, scheduler(given))},
  {"warmup_steps", "N", kTrain, "Optimization", "Warm-up steps, or a fraction of all steps [0]",
   SET(train.engine.warmup_steps, steps_or_fraction(given, 0))},
  {"warmup_ratio", "X", kTrain, "Optimization", "The warm-up as a fraction of all steps [0]",
   SET(train.engine.warmup_ratio, number(given, kFraction))},
  {"weight_decay", "X", kTrain, "Optimization", "AdamW's weight decay [0]",
   SET(train.engine.weight_decay, number(given, kNonNegative))},
  {"adam_beta1", "X", kTrain, "Optimization", "Adam's decay rate for the first moment [0.9]",
   SET(train.engine.adam_beta1, number(given, kBeta))},
  {"adam_beta2", "X", kTrain, "Optimization", "Adam's decay rate for the second moment [0.999]",
   SET(train.engine.adam_beta2, number(given, kBeta))},
  {"adam_epsilon", "X", kTrain, "Optimization", "The constant added to Adam's denominator [1e-8]",
   SET(train.engine.adam_epsilon, number(given, kPositive))},
  {"max_grad_norm", "X", kTrain, "Optimization", "Clip the gradient to this norm; 0 turns clipping off [1]",
   SET(train.engine.max_grad_norm, number(given, kNonNegative))},

  {"deepspeed", "FILE", kTrain, "Engine", "A DeepSpeed configuration file [the one given to srun --deepspeed]",
   SET(train.engine.deepspeed, name(given))},
  {"zero_stage", "N", kTrain, "Engine", "The ZeRO stage: 0, 1, 2 or 3; overrides the configuration [the fastest that fits]",
   SET(train.engine.zero_stage, read_zero_stage(given))},
  {"zero_shard_size", "N", kTrain, "Engine", "Shard within groups of N ranks, and replicate between the groups [a node if it fits; all with a given stage]",
   SET(train.engine.zero_shard_size, count(given, kCount))},
  {"offload", "WHERE", kTrain, "Engine", "Offload the optimizer's state: none, cpu or nvme; overrides the configuration [cpu if nothing else fits]",
   SET(train.engine.offload, read_offload(given))},
  {"bf16", "", kWithModel, "Engine", "Compute in bfloat16 instead of fp32",
   SET(train.engine.bf16, boolean(given))},
  {"fp16", "", kWithModel, "Engine", "Compute in float16 instead of fp32; training uses loss scaling",
   SET(train.engine.fp16, boolean(given))},
  {"tf32", "", kTrain, "Engine", "Allow TensorFloat-32 in a GPU's fp32 matrix products",
   SET(train.engine.tf32, boolean(given))},
  {"full_determinism", "", kTrain, "Engine", "Make a GPU run reproducible bit for bit, at some cost in speed",
   SET(train.engine.full_determinism, boolean(given))},
  {"gradient_checkpointing activation_checkpointing", "", kTrain, "Engine", "Recompute as few layers as fit before any batch is split; false forbids recomputation",
   SET(train.engine.gradient_checkpointing, boolean(given))},
  {"recompute_layers", "N", kTrain, "Engine", "Recompute the activations of exactly N layers",
   SET(train.engine.recompute_layers, count(given, kCountOrZero))},
  {"activation_offloading", "", kTrain, "Engine", "Recompute the layers, and keep their inputs on the host meanwhile",
   SET(train.engine.activation_offloading, boolean(given))},
  {"sequence_parallel_size", "N", kTrain, "Engine", "Share each sequence among N ranks [1]",
   SET(train.engine.sequence_parallel_size, count(given, kCount))},
  {"use_cpu no_cuda", "", kWithModel | kSelftest, "Engine", "Use the CPU even if there is a GPU",
   SET(train.model.use_cpu, boolean(given))},
  {"no_memory_check", "", kWithData, "Engine", "Start even if the run seems too large for memory, and never split a batch",
   SET(train.no_memory_check, boolean(given))},
  {"ddp_timeout", "SECONDS", kWithData, "Engine", "How long to wait for a rank that hangs [600]",
   SET(train.model.ddp_timeout, number(given, kSeconds))},

  {"world_size", "N", kPlanOnly, "Machine", "The number of ranks in the job [1]",
   SET(plan.world_size, static_cast<int>(count(given, kRanks)))},
  {"ranks_per_node", "N", kPlanOnly, "Machine", "The number of ranks on each node [all, up to 8]",
   SET(plan.ranks_per_node, static_cast<int>(count(given, kRanks)))},
  {"gpu_memory", "SIZE", kPlanOnly, "Machine", "Choose the plan for a GPU of this size, such as 40G",
   SET(plan.gpu_memory_bytes, size_bytes(given))},
  {"node_memory", "SIZE", kPlanOnly, "Machine", "Choose the plan for a node with this much memory",
   SET(plan.node_memory_bytes, size_bytes(given))},

  {"do_eval", "", kTrain, "Evaluation", "Fail if there is no data to evaluate on; false skips evaluation",
   SET(do_eval, boolean(given))},
  {"eval_strategy evaluation_strategy", "WHEN", kTrain, "Evaluation", "When to evaluate during training: no, steps or epoch [no]",
   SET(train.eval_strategy, eval_strategy(given))},
  {"eval_steps", "N", kTrain, "Evaluation", "Steps between evaluations, or a fraction of all steps [--logging_steps]",
   SET(train.eval_steps, interval(given))},
  {"eval_on_start", "", kTrain, "Evaluation", "Evaluate before the first step",
   SET(train.eval_on_start, boolean(given))},
  {"per_device_eval_batch_size", "N", kWithData, "Evaluation", "Examples that each rank evaluates at once [8]",
   SET(train.evaluation.per_device_eval_batch_size, count(given))},

  {"output_dir", "DIR", kTrain, "Output", "Where the model and the metrics go (required)",
   SET(train.output_dir, name(given))},
  {"dtype torch_dtype", "TYPE", kExport, "Output", "The type of the exported weights: fp32, bf16 or fp16 [fp32]",
   SET(exporting.dtype, dtype(given))},
  {"max_shard_size", "SIZE", kExport, "Output", "The maximum size of a weights file, such as 5GB [50GB]",
   SET(exporting.max_shard_size, file_bytes(given))},
  {"examples", "N", kPreviewOnly, "Output", "How many examples to show [3; with --json, all]",
   SET(examples, count(given, kCountOrZero))},
  {"json", "", kEvaluate | kPlanOnly | kPreviewOnly | kGenerate, "Output", "Print each result as one line of JSON",
   SET(json, boolean(given))},
});
// clang-format on

}  // namespace

std::span<const Option> options() {
  static const std::vector<Option> all = [] {
    std::vector<Option> rows;
    for (const auto table :
         {data_options(), task_options(), std::span<const Option>(kOptions), decoding_options(),
          checkpoint_options(), report_options(), adapter_options(), quantization_options(), trl_options()}) {
      rows.insert(rows.end(), table.begin(), table.end());
    }
    std::ranges::stable_sort(
        rows, {}, [](const Option& row) { return std::ranges::find(kGroups, std::string_view(row.group)); });
    return rows;
  }();
  return all;
}

std::string help_text(const Option& option, TaskList tasks) {
  std::string percents;
  for (const TaskRules* task : tasks) {
    const TaskTraits& traits = task->traits;
    if (traits.held_out_percent > 0)
      percents += fmt::format("{}: {}; ", traits.name, traits.held_out_percent);
  }
  return fmt::format(fmt::runtime(option.help), fmt::arg("tasks", join_as_prose(task_names(tasks), "or")),
                     fmt::arg("held_out_percents", percents + "otherwise 0"));
}

Override<int> read_zero_stage(const Given& given) {
  return {static_cast<int>(number(given, kStage)), given.flag + ' ' + given.text};
}

Override<Offload> read_offload(const Given& given) {
  if (const auto device = to_offload(given.text)) return {*device, given.flag + ' ' + given.text};
  reject(given, "none, cpu or nvme");
}

}  // namespace strain::config
