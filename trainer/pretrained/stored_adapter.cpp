#include "trainer/pretrained/stored_adapter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "runtime/error.h"
#include "trainer/io/digest.h"
#include "trainer/io/links.h"
#include "trainer/io/unicode.h"
#include "trainer/kernels/cpu/widened_product.h"
#include "trainer/pretrained/weights.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kBaseModelFormat = 1;

constexpr std::array kTokenTableNames{"embed_tokens.weight", "wte.weight", "word_embeddings.weight",
                                      "shared.weight", kCausalHead};

fs::path file_inside(const fs::path& folder, const char* name) {
  require_inside(folder, name);
  return folder / name;
}

fs::path adapter_weights_in(const fs::path& folder) {
  if (!has_adapter_weights(folder)) {
    throw Error("{}: the folder has {} but no {}. Download or copy the adapter again.", folder.string(),
                kAdapterConfigFile, kAdapterWeightsFile);
  }
  return file_inside(
      folder, is_present(folder / kAdapterWeightsFile) ? kAdapterWeightsFile : kTorchAdapterWeightsFile);
}

std::string matrix_name(const std::string& module, std::string_view suffix) {
  return fmt::format("{}{}{}", kPeftPrefix, module, suffix);
}

}  // namespace

std::string base_model_digest(const TensorReader& weights) {
  constexpr int64_t kSamples = 8, kSampleNumel = 2048;
  Digest digest;
  std::vector<float> values;
  for (const auto& [name, tensor] : weights.tensors()) {
    if (!widens_to_float(tensor.dtype)) continue;
    digest.add_field(fmt::format("{}", tensor.shape));
    const int64_t samples = tensor.numel > kSamples * kSampleNumel ? kSamples : 1;
    values.resize(samples > 1 ? kSampleNumel : tensor.numel);
    for (int64_t i = 0; i < samples; ++i) {
      weights.read(name, (tensor.numel - std::ssize(values)) * i / (kSamples - 1), values);
      digest.add(std::as_bytes(std::span(values)));
    }
  }
  return digest.hex();
}

std::string base_model_text(const std::string& digest) {
  return fmt::format("{{\n  \"format\": {},\n  \"digest\": \"{}\"\n}}\n", kBaseModelFormat, digest);
}

StoredAdapter::StoredAdapter(const fs::path& folder)
    : folder_(folder),
      config_(read_adapter_config(file_inside(folder, kAdapterConfigFile))),
      reader_(adapter_weights_in(folder)) {
  for (const auto& [name, shape] : reader_.shapes()) add_tensor(name);
  for (const std::string& module : modules_) check_module(module);
  if (modules_.empty())
    throw Error("{}: it has no LoRA matrices. Save or copy the adapter again.", reader_.path().string());
}

void StoredAdapter::add_tensor(const std::string& name) {
  const std::string rest = name.starts_with(kPeftPrefix) ? name.substr(kPeftPrefix.size()) : "";
  if (rest.ends_with(kPeftSuffixA) || rest.ends_with(kPeftSuffixB)) {
    modules_.insert(rest.substr(0, rest.size() - kPeftSuffixA.size()));
  } else if (!rest.empty() && rest.find(".lora_") == std::string::npos &&
             rest.find(".base_layer.") == std::string::npos) {
    whole_tensors_.insert(rest);
  } else {
    throw Error(
        "{}: it has the tensor \"{:.200}\", and strain implements adapters only on linear layers other than "
        "the "
        "head. Merge the adapter with PEFT's merge_and_unload(), and use the merged model.",
        reader_.path().string(), name);
  }
}

void StoredAdapter::check_module(const std::string& module) const {
  for (const auto& [suffix, dimension] : {std::pair{kPeftSuffixA, 0}, {kPeftSuffixB, 1}}) {
    const std::string name = matrix_name(module, suffix);
    const auto found = reader_.shapes().find(name);
    if (found != reader_.shapes().end() && found->second.size() == 2 &&
        found->second[dimension] == config_.rank)
      continue;
    throw Error(
        "{}: the tensor \"{:.200}\" {}, and \"r\" in {} is {}. Save or copy the adapter again.",
        reader_.path().string(), name,
        found == reader_.shapes().end() ? "is missing" : fmt::format("has the shape {}", found->second),
        kAdapterConfigFile, config_.rank);
  }
  const auto is_its_name = [&](const std::string& target) { return names_module(target, module); };
  if (config_.has_target_pattern || config_.target_modules.empty() ||
      std::ranges::any_of(config_.target_modules, is_its_name))
    return;
  throw Error(
      "{}: it adapts \"{:.200}\", which \"target_modules\" in {} does not name. Use the configuration that "
      "belongs "
      "to these weights.",
      reader_.path().string(), module, kAdapterConfigFile);
}

std::optional<int64_t> StoredAdapter::token_rows() const {
  for (const auto& [name, shape] : reader_.shapes()) {
    for (const char* table : kTokenTableNames) {
      if (shape.size() == 2 && names_module(table, name)) return shape[0];
    }
  }
  return std::nullopt;
}

void StoredAdapter::read(const std::string& name, int64_t first, std::span<float> values) const {
  reader_.read(name, first, values);
  if (all_finite(values)) return;
  throw Error(
      "{}: the tensor \"{}\" has values that are not finite. Use a checkpoint from before its run diverged, "
      "or "
      "copy the adapter again.",
      reader_.path().string(), name);
}

void StoredAdapter::check_base(const std::string& digest, const fs::path& base) const {
  if (!is_present(folder_ / kBaseModelFile)) return;
  const Fields fields = Fields::read(file_inside(folder_, kBaseModelFile), "the identity of the base model");
  if (fields.integer("format", 0, 1, INT32_MAX) > kBaseModelFormat)
    throw Error("{}: written in a newer format than this strain reads. Upgrade strain.", fields.origin());
  if (fields.text("digest", "") == digest) return;
  throw Error(
      "{}: the adapter was trained on another base model than the one that is now in {}. Name the right one "
      "as "
      "\"base_model_name_or_path\" in {}. To apply the adapter to this one regardless, use a copy without "
      "{}.",
      folder_.string(), base.string(), kAdapterConfigFile, kBaseModelFile);
}

void StoredAdapter::refuse_model(std::string_view cause) const {
  throw Error(
      "{}: the adapter is for another model or task: {}. Check \"base_model_name_or_path\" and \"task_type\" "
      "in "
      "its {}.",
      folder_.string(), cause, kAdapterConfigFile);
}

LowRankUpdate::LowRankUpdate(const StoredAdapter& adapter, const std::string& module,
                             const std::vector<int64_t>& shape, bool transposed)
    : rank_(adapter.config().rank), columns_(shape.empty() ? 0 : shape.back()), transposed_(transposed) {
  const std::string a = matrix_name(module, kPeftSuffixA), b = matrix_name(module, kPeftSuffixB);
  const int64_t in = adapter.reader().shapes().at(a)[1], out = adapter.reader().shapes().at(b)[0];
  if (const auto own = transposed ? std::vector{in, out} : std::vector{out, in}; own != shape) {
    adapter.refuse_model(fmt::format("it updates a matrix of the shape {} in \"{}\", where the model has {}",
                                     own, module, shape));
  }
  a_.resize(rank_ * in);
  b_.resize(out * rank_);
  adapter.read(a, 0, a_);
  adapter.read(b, 0, b_);
  const auto scale = static_cast<float>(adapter.config().scale());
  for (float& value : b_) value *= scale;
}

void LowRankUpdate::add_to(int64_t first, std::span<float> values) const {
  const int64_t in = std::ssize(a_) / rank_;
  // Each turn takes a part of one row, or as many whole rows as there are.
  while (!values.empty()) {
    const int64_t row = first / columns_, column = first % columns_;
    const int64_t columns = std::min(columns_ - column, std::ssize(values));
    const int64_t rows = columns == columns_ ? std::ssize(values) / columns : 1;
    cpu::multiply_widened(
        {.rows = rows,
         .columns = columns,
         .depth = rank_,
         .dtype = DType::kFp32,
         .a = transposed_ ? cpu::Operand{&a_[row], 1, in} : cpu::Operand{&b_[row * rank_], rank_, 1},
         .b = transposed_ ? cpu::Operand{&b_[column * rank_], 1, rank_} : cpu::Operand{&a_[column], in, 1},
         .bias = nullptr,
         .out = values.data(),
         .out_stride = columns,
         .out_dtype = DType::kFp32,
         .adds = true});
    first += rows * columns;
    values = values.subspan(rows * columns);
  }
}

}  // namespace strain
