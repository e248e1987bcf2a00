#include "trainer/config/unknown_flag.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "trainer/config/foreign_options.h"
#include "trainer/config/spelling.h"
#include "trainer/config/words.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

struct FlagSynonyms {
  const char* flag;
  const char* synonyms;
};

// These are the names that other programs use for our flags. A name belongs here only if it has the same
// meaning and the same unit. So validation_split, which is a fraction elsewhere, is not listed for
// validation_split_percentage.
constexpr std::array kFlagSynonyms = std::to_array<FlagSynonyms>({
    {"adam_beta1", "beta1"},
    {"adam_beta2", "beta2"},
    {"adam_epsilon", "adam_eps"},
    {"bf16", "bfloat16"},
    {"dataset_name", "dataset"},
    {"deepspeed", "deepspeed_config ds_config"},
    {"eval_steps", "eval_interval"},
    {"fp16", "float16"},
    {"gradient_accumulation_steps", "grad_accum grad_accum_steps gradient_accumulation accumulation_steps"},
    {"gradient_checkpointing", "grad_checkpointing"},
    {"learning_rate", "lr"},
    {"logging_steps", "log_steps log_interval"},
    {"lr_scheduler_type", "lr_scheduler scheduler"},
    {"max_grad_norm", "gradient_clipping clip_grad grad_clip"},
    {"max_seq_length", "max_seq_len seq_length seq_len"},
    {"max_steps", "max_train_steps train_steps"},
    {"model_name_or_path", "model model_name model_path"},
    {"num_train_epochs", "epochs num_epochs"},
    {"output_dir", "output out_dir"},
    {"per_device_eval_batch_size", "eval_batch_size per_gpu_eval_batch_size"},
    {"per_device_train_batch_size", "batch_size micro_batch_size per_gpu_train_batch_size"},
    {"resume_from_checkpoint", "resume"},
    {"save_steps", "save_interval"},
    {"tokenizer_name", "tokenizer tokenizer_name_or_path"},
    {"train_file", "train_data train_data_file"},
    {"use_cpu", "cpu"},
    {"validation_file", "eval_file val_file valid_file eval_data_file"},
    {"warmup_steps", "num_warmup_steps"},
    {"zero_stage", "zero"},
});

bool lists_name(std::string_view names, const std::string& name) {
  return std::ranges::count(split(names), name) > 0;
}

std::vector<std::string> commands_that_take(const std::string& name) {
  std::vector<std::string> commands;
  for (const Subcommand& each : subcommands()) {
    const bool takes = std::ranges::any_of(options(), [&](const Option& option) {
      return (option.commands & each.command) != 0 && lists_name(option.names, name);
    });
    if (takes) commands.emplace_back(each.name);
  }
  return commands;
}

struct FlagNames {
  std::vector<std::string> all;
  std::vector<std::string> switches;  // those that accept "false"
};

FlagNames flag_names_of(Command command) {
  FlagNames names;
  const auto add = [&](const auto& option, bool is_switch) {
    if ((option.commands & command) == 0) return;
    for (const std::string& name : split(option.names)) {
      names.all.push_back(name);
      if (is_switch) names.switches.push_back(name);
    }
  };
  for (const Option& option : options()) add(option, option.is_boolean());
  for (const ForeignOption& option : foreign_options()) add(option, option.accepts("false"));
  return names;
}

// Returns what to type instead, as in "--learning_rate" or "--packing false".
std::optional<std::string> replacement_for(const std::string& name, Command command) {
  const FlagNames names = flag_names_of(command);
  for (const auto& [flag, synonyms] : kFlagSynonyms) {
    if (lists_name(synonyms, name) && std::ranges::count(names.all, flag) > 0)
      return fmt::format("--{}", flag);
  }
  if (name.starts_with("no_") && std::ranges::count(names.switches, name.substr(3)) > 0) {
    return fmt::format("--{} false", name.substr(3));
  }
  const std::optional<std::string> meant = correct_spelling(name, names.all);
  return meant ? std::optional("--" + *meant) : std::nullopt;
}

}  // namespace

std::string describe_unknown_flag(const std::string& flag, const Subcommand& subcommand) {
  std::string name = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
  std::ranges::replace(name, '-', '_');
  const std::vector<std::string> commands = commands_that_take(name);
  if (!commands.empty() && std::ranges::count(commands, subcommand.name) == 0) {
    return fmt::format("{0} is not for strain {1}, only for strain {2}. See strain {1} --help.",
                       excerpt(flag), subcommand.name, join_as_prose(commands, "and"));
  }
  const std::optional<std::string> replacement = replacement_for(name, subcommand.command);
  return fmt::format("{} is not a flag of strain {}. {}", excerpt(flag), subcommand.name,
                     replacement ? fmt::format("Did you mean {}?", *replacement)
                                 : fmt::format("See strain {} --help.", subcommand.name));
}

}  // namespace strain::config
