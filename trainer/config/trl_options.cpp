// The flags that TRL's recipes use beyond those of transformers' example scripts.
#include <algorithm>
#include <array>

#include "runtime/error.h"
#include "trainer/config/values.h"
#include "trainer/config/yaml.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

std::string weights_type(const Given& given) {
  const std::string word = given.text.starts_with("torch.") ? given.text.substr(6) : given.text;
  for (const auto& [ours, torchs] :
       {std::pair{"bf16", "bfloat16"}, {"fp16", "float16"}, {"fp32", "float32"}}) {
    if (word == ours) return torchs;
  }
  return choice({given.flag, word}, "bfloat16 float16 float32 auto");
}

// The variants that quantize or page AdamW's state only save memory, which ZeRO does without changing the
// result.
void check_optimizer(Arguments& arguments, const Given& given) {
  const auto is_among = [&](std::string_view names) {
    return std::ranges::count(split(names), given.text) > 0;
  };
  if (is_among("adamw_torch adamw_torch_fused adamw_apex_fused")) return;
  if (!is_among(
          "adamw_8bit adamw_bnb_8bit adamw_torch_8bit adamw_torch_4bit paged_adamw_8bit paged_adamw_32bit"))
    throw Error("{} {} is not supported. strain's only optimizer is AdamW.", given.flag, excerpt(given.text));
  arguments.train.notes.push_back(
      fmt::format("{} {} runs strain's exact AdamW, whose state is fp32 and not paged; --zero_stage and "
                  "--offload save that memory",
                  given.flag, given.text));
}

CosineShape cosine_shape(const Given& given) {
  std::vector<std::string> repeated_keys;
  const YamlNode object = parse_yaml(given.text, given.flag, repeated_keys);
  if (!object.is_mapping() || !repeated_keys.empty())
    reject(given, R"(an object, such as {"min_lr_rate": 0.1})");
  CosineShape shape;
  for (const YamlNode& entry : object.children) {
    if (entry.is_null()) continue;
    const Given value{fmt::format("{} of {}", excerpt(entry.key), given.flag),
                      entry.is_scalar() ? entry.text : entry.json()};
    if (entry.key == "min_lr") {
      shape.min_lr = number(value, kNonNegative);
    } else if (entry.key == "min_lr_rate") {
      shape.min_lr_rate = number(value, kFraction);
    } else if (entry.key == "num_cycles") {
      shape.num_cycles = number(value, kPositive);
    } else {
      throw Error("{} is not supported. The keys are min_lr, min_lr_rate and num_cycles.", value.flag);
    }
  }
  return shape;
}

// clang-format off
constexpr std::array kTrlOptions = std::to_array<Option>({
  {"config", "FILE", kWithModel | kDownload, "Recipe", "A YAML file whose keys are flags, as in TRL; the command line wins",
   SET(train.recipe_file, name(given))},
  {"eos_token", "TEXT", kWithModel, "Model", "The token that ends a text; it must be in the vocabulary [the tokenizer's]",
   SET(train.model.eos_token, name(given))},
  {"dataset_train_split", "NAME", kTrain | kDownload, "Data", "The data set's split to train on [train]",
   SET(train.data.dataset_train_split, name(given))},
  {"dataset_test_split", "NAME", kWithData | kDownload, "Data", "The data set's split to evaluate on [validation, or else test]",
   SET(train.data.dataset_test_split, name(given))},
  {"lr_scheduler_kwargs", "JSON", kTrain, "Optimization", "A cosine schedule's min_lr, min_lr_rate or num_cycles",
   SET(train.engine.cosine, cosine_shape(given))},
  {"optim", "NAME", kTrain, "Optimization", "One of transformers' names for AdamW; all run the same exact AdamW",
   check_optimizer},
  {"neftune_noise_alpha", "X", kTrain, "Optimization", "Add NEFTune's noise of this size to the embeddings [0]",
   SET(train.neftune_noise_alpha, number(given, kNonNegative))},
  {"router_aux_loss_coef", "X", kTrain, "Optimization", "The weight of the experts' balancing loss [the model's, for sft and dpo]",
   SET(train.router_aux_loss_coef, number(given, kNonNegative))},
  {"dtype torch_dtype", "TYPE", kWithModel, "Engine", "bfloat16 means --bf16, and float16 means --fp16, unless those are given",
   SET(dtype, weights_type(given))},
  {"save_only_model", "", kTrain, "Checkpoints", "Leave the optimizer's state out, so that a checkpoint cannot be resumed",
   SET(train.checkpoints.save_only_model, boolean(given))},
});
// clang-format on

// In TRL, --dtype is the type in which the weights are kept. strain always keeps fp32 master weights, so the
// flag only chooses the precision to compute in.
void apply_dtype(Arguments& arguments) {
  const std::string& type = arguments.dtype;
  if (type.empty()) return;
  EngineFlags& engine = arguments.train.engine;
  std::optional<bool>* const flag = type == "bfloat16"  ? &engine.bf16
                                    : type == "float16" ? &engine.fp16
                                                        : nullptr;
  if (flag != nullptr && !*flag && engine.bf16 != true && engine.fp16 != true) *flag = true;
  if (flag == nullptr || *flag != true)
    arguments.train.notes.push_back("--dtype " + type +
                                    " has no effect; --bf16 and --fp16 set the precision");
}

void check_cosine_shape(Arguments& arguments) {
  if (arguments.mistakes.mention("--lr_scheduler_type --lr_scheduler_kwargs")) return;
  const EngineFlags& engine = arguments.train.engine;
  const std::string type = engine.lr_scheduler_type.value_or("linear");
  const int floors = (engine.cosine.min_lr ? 1 : 0) + (engine.cosine.min_lr_rate ? 1 : 0);
  if (type == "cosine_with_min_lr") {
    if (floors == 1) return;
    arguments.mistakes.add(
        R"(--lr_scheduler_type cosine_with_min_lr needs either min_lr or min_lr_rate. Give one, as in --lr_scheduler_kwargs '{"min_lr_rate": 0.1}'.)");
  } else if (floors > 0 || (engine.cosine.num_cycles && type != "cosine")) {
    arguments.mistakes.add(
        fmt::format("the {} schedule does not take these --lr_scheduler_kwargs. Give --lr_scheduler_type {}.",
                    type, floors > 0 ? "cosine_with_min_lr" : "cosine"));
  }
}

void note_unused_data_flags(Arguments& arguments) {
  const DataFlags& data = arguments.train.data;
  std::vector<std::string>& notes = arguments.train.notes;
  if (data.dataset_name.empty()) {
    if (data.dataset_train_split != "train")
      notes.emplace_back("--dataset_train_split has no effect without --dataset_name");
    if (!data.dataset_test_split.empty())
      notes.emplace_back("--dataset_test_split has no effect without --dataset_name");
  } else if (!data.dataset_test_split.empty() && !data.validation_files.empty()) {
    notes.emplace_back("--dataset_test_split has no effect, because --validation_file is given");
  }
  if (data.mixture.holds_out() && !data.validation_files.empty()) {
    notes.emplace_back("the mixture holds nothing out, because --validation_file is given");
  } else if (data.mixture.holds_out() && data.validation_split_percentage > 0) {
    notes.emplace_back(
        "--validation_split_percentage has no effect, because the mixture says what to hold out");
  }
}

}  // namespace

std::span<const Option> trl_options() { return kTrlOptions; }

void finish_trl(Command /*command*/, Arguments& arguments) {
  apply_dtype(arguments);
  check_cosine_shape(arguments);
  note_unused_data_flags(arguments);
  Recipe& recipe = arguments.train.data.recipe;
  if (arguments.has_no_length_limit && !recipe.max_seq_length) recipe.max_seq_length = kNoLengthLimit;
  if (!recipe.chat_template.empty() && !arguments.train.model.chat_template_model.empty())
    arguments.mistakes.add(
        "--chat_template and --chat_template_path both give the template. Drop one of them.");
}

}  // namespace strain::config
