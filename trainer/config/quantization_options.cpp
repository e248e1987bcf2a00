#include <array>

#include "trainer/config/values.h"

namespace strain::config {
namespace {

FourBitType four_bit_type(const Given& given) {
  return choice(given, "nf4 fp4") == "nf4" ? FourBitType::kNf4 : FourBitType::kFp4;
}

// clang-format off
constexpr std::array kQuantizationOptions = std::to_array<Option>({
  {"load_in_4bit", "", kWithModel, "Adapters", "Hold the frozen linear layers in 4 bits [as the model or its adapter was saved]",
   SET(train.model.load_in_4bit, boolean(given))},
  {"bnb_4bit_quant_type", "TYPE", kWithModel, "Adapters", "The 4-bit type: nf4 or fp4 [nf4]",
   SET(train.model.quantization.type, four_bit_type(given))},
  {"use_bnb_nested_quant", "", kWithModel, "Adapters", "Quantize the scales too, which saves 0.36 bits per weight",
   SET(train.model.quantization.nested, boolean(given))},
});
// clang-format on

}  // namespace

std::span<const Option> quantization_options() { return kQuantizationOptions; }

void finish_quantization(Command command, Arguments& arguments) {
  const ModelFlags& model = arguments.train.model;
  if (model.load_in_4bit != true && model.quantization != Quantization()) {
    arguments.train.notes.emplace_back(
        "--bnb_4bit_quant_type and --use_bnb_nested_quant have no effect without --load_in_4bit");
  }
  if (model.load_in_4bit == true && (command & kTrain) != 0 && !model.adapter.use_peft &&
      !arguments.mistakes.mention("--use_peft")) {
    arguments.mistakes.add(
        "--load_in_4bit freezes the weights, so it needs an adapter to train. Add --use_peft.");
  }
}

}  // namespace strain::config
