#include <array>

#include "trainer/config/values.h"

namespace strain::config {
namespace {

constexpr Range kLoraRank{1, 65536, true, "a whole number from 1 to 65536"};
constexpr Range kLoraAlpha{1e-9, 1e9, false, "a number above 0, up to 1000000000"};
constexpr Range kLoraDropout{0, 0.99, false, "a number from 0 to 0.99"};

// clang-format off
constexpr std::array kAdapterOptions = std::to_array<Option>({
  {"use_peft", "", kTrain, "Adapters", "Freeze the model, and train a LoRA adapter",
   SET(train.model.adapter.use_peft, boolean(given))},
  {"lora_r", "N", kTrain, "Adapters", "The adapter's rank [16]",
   SET(train.model.adapter.rank, count(given, kLoraRank))},
  {"lora_alpha", "X", kTrain, "Adapters", "The adapter's output is multiplied by X over the rank [32]",
   SET(train.model.adapter.alpha, number(given, kLoraAlpha))},
  {"lora_dropout", "X", kTrain, "Adapters", "The dropout rate of the adapter's input [0.05]",
   SET(train.model.adapter.dropout, number(given, kLoraDropout))},
  {"use_rslora", "", kTrain, "Adapters", "Divide --lora_alpha by the square root of the rank instead",
   SET(train.model.adapter.use_rslora, boolean(given))},
  {"lora_target_modules", "NAME...", kTrain, "Adapters", "The linear layers to adapt: names, one regular expression or all-linear [as in PEFT]",
   ADD(train.model.adapter.target_modules, name(given))},
  {"lora_target_parameters", "NAME...", kTrain, "Adapters", "The experts' and routers' matrices to adapt, such as experts.down_proj",
   ADD(train.model.adapter.target_parameters, name(given))},
  {"lora_modules_to_save", "NAME...", kTrain, "Adapters", "Modules that train whole, and are saved with the adapter",
   ADD(train.model.adapter.modules_to_save, name(given))},
  {"lora_task_type", "TYPE", kTrain, "Adapters", "CAUSAL_LM, SEQ_2_SEQ_LM or SEQ_CLS; it must agree with --task",
   SET(train.model.adapter.task_type, choice(given, "CAUSAL_LM SEQ_2_SEQ_LM SEQ_CLS", "TOKEN_CLS QUESTION_ANS FEATURE_EXTRACTION"))},
});
// clang-format on

}  // namespace

std::span<const Option> adapter_options() { return kAdapterOptions; }

void finish_adapter(Command command, Arguments& arguments) {
  AdapterFlags& flags = arguments.train.model.adapter;
  flags.merges = (command & kTrain) != 0 && !flags.use_peft;
  const bool has_settings = flags.rank || flags.alpha || flags.dropout || flags.use_rslora == true ||
                            !flags.target_modules.empty() || !flags.target_parameters.empty() ||
                            !flags.modules_to_save.empty() || !flags.task_type.empty();
  if (has_settings && !flags.use_peft) {
    arguments.train.notes.emplace_back(
        "the --lora_* flags and --use_rslora have no effect without --use_peft, so all weights train");
  }
}

}  // namespace strain::config
