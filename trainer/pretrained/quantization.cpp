#include "trainer/pretrained/quantization.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/formats/bitsandbytes.h"
#include "trainer/formats/peft.h"
#include "trainer/kernels/four_bit.h"
#include "trainer/pretrained/stored_form.h"

namespace strain {
namespace {

constexpr const char* kQuantizationKey = "quantization_config";
constexpr const char* kUseUnquantized = "Use the unquantized model, with --load_in_4bit if it is too large.";

FourBitType four_bit_type_named(std::string_view name) {
  return name == "nf4" ? FourBitType::kNf4 : FourBitType::kFp4;
}

// Returns whether `names` has the tensor's module, one of its parents, or the end of its name.
bool is_in_module(const TensorSpec& tensor, std::span<const std::string> names) {
  const std::string module = '.' + tensor.name.substr(0, tensor.name.rfind('.'));
  return std::ranges::any_of(names, [&](const std::string& name) {
    return (module + '.').starts_with('.' + name + '.') || module.ends_with('.' + name);
  });
}

// transformers leaves out a classifier's head, and T5's last feed-forward layer, whose outputs are large.
bool is_kept_wide(const TensorSpec& tensor) {
  return is_in_module(tensor, std::vector<std::string>{"score", "classifier", "wo"});
}

// Returns an entry for each stored tensor that is a part of this one. It is null if that is not in 4 bits.
std::vector<std::shared_ptr<const QuantizedMatrix>> stored_matrices(const TensorReader& weights,
                                                                    const TensorSpec& tensor) {
  const StoredTensors& stored = weights.tensors();
  const auto forms = stored_forms(tensor, [&](const std::string& name) { return stored.contains(name); });
  if (forms.empty()) return {nullptr};
  std::vector<std::shared_ptr<const QuantizedMatrix>> matrices;
  matrices.reserve(forms.front().names.size());
  for (const std::string& name : forms.front().names) matrices.push_back(stored.at(name).quantized);
  return matrices;
}

// Another processor may round the last bit of bitsandbytes' levels differently.
bool are_levels(std::span<const float> stored, std::span<const float> ours) {
  return std::ranges::equal(stored, ours, [](float a, float b) { return std::abs(a - b) <= 1e-6F; });
}

Quantization checked_quantization(const QuantizedMatrix& matrix) {
  const Quantization found{four_bit_type_named(matrix.type), matrix.is_nested()};
  const auto refuse = [&](std::string_view cause) {
    throw Error("{}: the 4-bit tensor \"{}\" has {}. {}", matrix.codes.file->path().string(),
                matrix.codes.name, cause, kUseUnquantized);
  };
  if (matrix.block_numel < four_bit::kBlockNumel || matrix.block_numel > four_bit::kGroupNumel)
    refuse(fmt::format("blocks of {}, and strain reads blocks of 64 to 16384", matrix.block_numel));
  if (!are_levels(matrix.levels, four_bit::levels_of(found.type).of) ||
      (found.nested && !are_levels(matrix.scale_levels, four_bit::nested_levels().of)))
    refuse(fmt::format("a quant_map that is not bitsandbytes' own for {}", found.name()));
  return found;
}

// One GEMM serves a whole stack, so a stack stays in 4 bits only if the folder has all of its matrices in
// one type. Any other is dequantized as it is loaded.
std::optional<Quantization> adopt_stored(ParamSpec& param, const TensorReader& weights) {
  std::optional<Quantization> shared;
  for (const TensorSpec& tensor : param.tensors) {
    for (const auto& matrix : stored_matrices(weights, tensor)) {
      if (!matrix || matrix->transposed != param.transposed) return std::nullopt;
      const Quantization own = checked_quantization(*matrix);
      if (shared.value_or(own) != own) return std::nullopt;
      shared = own;
    }
  }
  for (TensorSpec& tensor : param.tensors) tensor.stored_in_4_bits = stored_matrices(weights, tensor);
  return shared;
}

bool has_quantized_tensors(const TensorReader& weights) {
  return std::ranges::any_of(weights.tensors(),
                             [](const auto& each) { return each.second.quantized != nullptr; });
}

// `wanted` is null if the weights are stored in 4 bits.
void mark_layers(Model& model, const RecordedQuantization* wanted, const TensorReader* weights) {
  const bool has_adapter = has_adapters(model.units);
  const auto is_skipped = [&](const TensorSpec& tensor) {
    return is_kept_wide(tensor) || (wanted != nullptr && is_in_module(tensor, wanted->skipped_modules));
  };
  for (UnitSpec& unit : model.units) {
    for (ParamSpec& param : unit.params) {
      if (!(unit.is_linear(param) || param.is_expert_matrix()) || (has_adapter && !param.frozen)) continue;
      if (std::ranges::any_of(param.tensors, is_skipped)) continue;
      param.quantization = wanted != nullptr ? wanted->quantization : adopt_stored(param, *weights);
      if (!param.quantization) continue;
      param.frozen = true;
      model.dimensions.dequantizes = true;
    }
  }
}

}  // namespace

std::optional<RecordedQuantization> take_quantization(Fields& config, const std::filesystem::path& file) {
  if (!config.has(kQuantizationKey)) return std::nullopt;
  const Fields settings = config.child(kQuantizationKey);
  const std::string method = settings.text("quant_method", "");
  // TensorReader dequantizes MXFP4, so the model is then an ordinary one.
  if (method == "mxfp4") {
    config.erase(kQuantizationKey);
    return std::nullopt;
  }
  if (method != "bitsandbytes" || !settings.flag("load_in_4bit", false)) {
    throw Error(
        "{}: the model is quantized with {}, and strain reads only the 4 bits of bitsandbytes and MXFP4. {}",
        config.origin(),
        method == "bitsandbytes" ? "the 8 bits of bitsandbytes"
                                 : fmt::format("the method {:.100}", settings.shown("quant_method")),
        kUseUnquantized);
  }
  const std::string type = settings.text("bnb_4bit_quant_type", "fp4");
  if (type != "nf4" && type != "fp4") settings.refuse("bnb_4bit_quant_type", "nf4 or fp4");
  config.erase(kQuantizationKey);
  return RecordedQuantization{{four_bit_type_named(type), settings.flag("bnb_4bit_use_double_quant", false)},
                              settings.texts("llm_int8_skip_modules"),
                              file.filename() == kTrainedConfigFile};
}

void record_quantization(const Model& model, Fields& config) {
  const std::optional<Quantization> held = quantization_of(model);
  if (!held) return;
  config.set(kQuantizationKey, fmt::format(R"({{"quant_method": "bitsandbytes", "load_in_4bit": true,
      "bnb_4bit_quant_type": "{}", "bnb_4bit_use_double_quant": {}}})",
                                           name_of(held->type), held->nested));
}

std::vector<std::string> quantize_layers(Model& model, const ModelFlags& flags,
                                         const std::optional<RecordedQuantization>& recorded,
                                         const TensorReader* weights) {
  const bool is_stored = weights != nullptr && has_quantized_tensors(*weights);
  if (is_stored || (recorded && !recorded->of_adapter)) {
    if (flags.adapter.merges) {
      throw Error(
          "{}: the model is quantized to 4 bits, so only an adapter can train on it. Add --use_peft, or use "
          "the unquantized model.",
          flags.model_name_or_path.empty() ? flags.config_name : flags.model_name_or_path);
    }
    mark_layers(model, is_stored ? nullptr : &recorded.value(), weights);
    const std::optional<Quantization> held = quantization_of(model);
    if (!held || !flags.load_in_4bit || (*flags.load_in_4bit && *held == flags.quantization)) return {};
    return {fmt::format("the model is already quantized as {}, and stays so whatever the flags say",
                        held->name())};
  }
  if (flags.load_in_4bit == true) {
    const RecordedQuantization wanted{flags.quantization};
    mark_layers(model, &wanted, weights);
    if (!recorded || recorded->quantization == flags.quantization) return {};
    return {fmt::format("the adapter was trained on {} weights, and the flags ask for {}",
                        recorded->quantization.name(), flags.quantization.name())};
  }
  if (!recorded || flags.load_in_4bit == false || flags.adapter.merges) return {};
  mark_layers(model, &*recorded, weights);
  return {
      fmt::format("the base model is quantized as {}, as it was when the adapter was trained; "
                  "--load_in_4bit false leaves it unquantized",
                  recorded->quantization.name())};
}

std::optional<Quantization> quantization_of(const Model& model) {
  for (const UnitSpec& unit : model.units) {
    for (const ParamSpec& param : unit.params) {
      if (param.quantization) return param.quantization;
    }
  }
  return std::nullopt;
}

}  // namespace strain
