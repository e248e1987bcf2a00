#include "trainer/pretrained/stored_adapter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <functional>

#include "runtime/error.h"
#include "trainer/formats/mxfp4.h"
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

// Calls read(tensor, first, sample) for samples from all over the tensor, and adds those to the digest. A
// model may have tens of thousands of experts' matrices, so one sample of each must do.
template <class Element, class Read>
void add_samples(Digest& digest, const StoredTensor& tensor, const Read& read) {
  constexpr int64_t kSamples = 8, kSampleNumel = 2048;
  const bool is_large = tensor.numel > kSamples * kSampleNumel;
  std::vector<Element> sample(is_large ? kSampleNumel : tensor.numel);
  for (int64_t i = 0; i < (is_large && !is_of_one_expert(tensor.name) ? kSamples : 1); ++i) {
    read(tensor, (tensor.numel - std::ssize(sample)) * i / (kSamples - 1), std::span(sample));
    digest.add(std::as_bytes(std::span(sample)));
  }
}

}  // namespace

std::string base_model_digest(const TensorReader& weights) {
  Digest digest;
  for (const auto& [name, tensor] : weights.tensors()) {
    if (!widens_to_float(tensor.dtype)) continue;
    digest.add_field(fmt::format("{}", tensor.shape));
    if (tensor.mxfp4) {
      add_samples<std::byte>(digest, tensor.mxfp4->blocks, std::mem_fn(&StoredTensor::read_stored));
    } else {
      add_samples<float>(digest, tensor, std::mem_fn(&StoredTensor::read));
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
    modules_.insert(target_in(rest.substr(0, rest.size() - kPeftSuffixA.size())));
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

bool StoredAdapter::is_parameter(const std::string& target) const {
  const std::string name = names_experts(target) ? target : target + ".weight";
  return std::ranges::any_of(config_.target_parameters,
                             [&](const std::string& each) { return names_module(each, name); });
}

std::string StoredAdapter::matrix_name(const std::string& target, std::string_view suffix) const {
  return fmt::format("{}{}{}", kPeftPrefix, adapter_module(target, modules_), suffix);
}

// This inverts adapter_module(). Only the configuration tells which of the experts' parameters are adapted.
std::string StoredAdapter::target_in(const std::string& module) const {
  const std::string parent = module.substr(0, module.rfind(".experts"));
  std::set<std::string> targets{std::string(parent).append(kExpertsGateUp),
                                std::string(parent).append(kExpertsDown)};
  std::erase_if(targets, [&](const std::string& target) { return !is_parameter(target); });
  for (const std::string& target : targets) {
    if (adapter_module(target, targets) == module) return target;
  }
  return module;
}

void StoredAdapter::check_module(const std::string& module) const {
  const int64_t rank = config_.rank_of(module);
  std::optional<int64_t> ranks;  // of all the experts together
  if (!names_experts(module)) ranks = rank;
  for (const auto& [suffix, dimension] : {std::pair{kPeftSuffixA, 0}, {kPeftSuffixB, 1}}) {
    const std::string name = matrix_name(module, suffix);
    const auto found = reader_.shapes().find(name);
    if (found != reader_.shapes().end() && found->second.size() == 2) {
      const int64_t own = found->second[dimension];
      if (!ranks) ranks = own;
      if (own == ranks && own > 0 && own % rank == 0) continue;
    }
    throw Error(
        "{}: the tensor \"{:.200}\" {}, and \"r\" in {} is {}. Save or copy the adapter again.",
        reader_.path().string(), name,
        found == reader_.shapes().end() ? "is missing" : fmt::format("has the shape {}", found->second),
        kAdapterConfigFile, rank);
  }
  const auto is_its_name = [&](const std::string& target) { return names_module(target, module); };
  if (config_.has_target_pattern || is_parameter(module) ||
      (config_.target_modules.empty() && config_.target_parameters.empty()) ||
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
    : rank_(adapter.config().rank_of(module)), transposed_(transposed) {
  const std::string a = adapter.matrix_name(module, kPeftSuffixA),
                    b = adapter.matrix_name(module, kPeftSuffixB);
  const int64_t experts = adapter.reader().shapes().at(a)[0] / rank_;
  in_ = adapter.reader().shapes().at(a)[1];
  out_ = adapter.reader().shapes().at(b)[0];
  std::vector<int64_t> own = transposed ? std::vector{in_, out_} : std::vector{out_, in_};
  if (names_experts(module)) own.insert(own.begin(), experts);
  if (own != shape) {
    adapter.refuse_model(fmt::format("it updates a matrix of the shape {} in \"{}\", where the model has {}",
                                     own, module, shape));
  }
  a_.resize(experts * rank_ * in_);
  adapter.read(a, 0, a_);
  // The file's B is [out, rank, experts].
  std::vector<float> stored(out_ * rank_ * experts);
  adapter.read(b, 0, stored);
  const auto scale = static_cast<float>(adapter.config().scale(module));
  b_.resize(stored.size());
  for (int64_t i = 0; i < out_ * rank_; ++i) {
    for (int64_t expert = 0; expert < experts; ++expert)
      b_[expert * out_ * rank_ + i] = stored[i * experts + expert] * scale;
  }
}

void LowRankUpdate::add_to(int64_t first, std::span<float> values) const {
  const int64_t height = transposed_ ? in_ : out_, width = transposed_ ? out_ : in_;
  // Each turn takes a part of one row, or as many whole rows of one matrix as there are.
  while (!values.empty()) {
    const int64_t expert = first / width / height, row = first / width % height, column = first % width;
    const int64_t columns = std::min(width - column, std::ssize(values));
    const int64_t rows = columns == width ? std::min(height - row, std::ssize(values) / columns) : 1;
    const float *a = &a_[expert * rank_ * in_], *b = &b_[expert * out_ * rank_];
    cpu::multiply_widened(
        {.rows = rows,
         .columns = columns,
         .depth = rank_,
         .dtype = DType::kFp32,
         .a = transposed_ ? cpu::Operand{a + row, 1, in_} : cpu::Operand{b + row * rank_, rank_, 1},
         .b = transposed_ ? cpu::Operand{b + column * rank_, 1, rank_} : cpu::Operand{a + column, in_, 1},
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
