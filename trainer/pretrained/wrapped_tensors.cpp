#include "trainer/pretrained/wrapped_tensors.h"

#include <algorithm>
#include <array>

#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

struct OlderName {
  std::string_view stored, path;  // how the two names start
};

// The first that fits applies.
constexpr std::array kOlderNames = std::to_array<OlderName>({
    {"language_model.model.", kTextModelPath},
    {"language_model.lm_head.", "lm_head."},
    {"vision_tower.vision_model.", "model.vision_tower."},
    {"vision_tower.", "model.vision_tower."},
    {"multi_modal_projector.", "model.multi_modal_projector."},
});

std::string with_start(std::string_view name, std::string_view start, std::string_view other) {
  return name.starts_with(start) ? std::string(other).append(name.substr(start.size())) : std::string(name);
}

std::string older_name_of(std::string_view path) {
  const auto* older =
      std::ranges::find_if(kOlderNames, [&](const OlderName& each) { return path.starts_with(each.path); });
  return older == kOlderNames.end() ? std::string(path) : with_start(path, older->path, older->stored);
}

using Rename = std::string (*)(std::string_view);

void change_tensors(std::vector<UnitSpec>& units, const std::function<void(TensorSpec&)>& change) {
  for (UnitSpec& unit : units) {
    for (ParamSpec& param : unit.params) std::ranges::for_each(param.tensors, change);
  }
}

void rename_tensors(std::vector<UnitSpec>& units, Rename rename) {
  change_tensors(units, [&](TensorSpec& tensor) {
    tensor.name = rename(tensor.name);
    for (std::string& alias : tensor.aliases) alias = rename(alias);
  });
}

TensorReader under_other_names(const TensorReader& stored, Rename rename, bool takes_only_text) {
  StoredTensors renamed;
  for (const auto& [name, tensor] : stored.tensors()) {
    if (takes_only_text && !is_text_tensor(name)) continue;
    const auto [place, is_new] = renamed.try_emplace(rename(name), tensor);
    if (is_new) continue;
    throw Error("{}: {} and {} are two names of one tensor. Save the model with only one of them.",
                stored.path().string(), in_quotes(place->second.name), in_quotes(name));
  }
  return {stored.path(), std::move(renamed)};
}

}  // namespace

std::string path_in_wrapper(std::string_view name_in_family) {
  return with_start(name_in_family, "model.", kTextModelPath);
}

std::string path_of_stored(std::string_view stored_name) {
  const auto* older = std::ranges::find_if(
      kOlderNames, [&](const OlderName& each) { return stored_name.starts_with(each.stored); });
  return older == kOlderNames.end() ? std::string(stored_name)
                                    : with_start(stored_name, older->stored, older->path);
}

std::string name_in_family(std::string_view stored_name) {
  return with_start(stored_name, kTextModelPath, "model.");
}

bool is_text_tensor(std::string_view name) {
  const std::string path = path_of_stored(name);
  return path.starts_with(kTextModelPath) || path.starts_with("lm_head.") || path.starts_with("score.");
}

TensorReader text_tensors(const TensorReader& stored) {
  return under_other_names(stored, path_of_stored, /*takes_only_text=*/true);
}

TensorReader unwrapped_tensors(const TensorReader& stored) {
  return under_other_names(stored, name_in_family, /*takes_only_text=*/false);
}

void name_as_in_wrapper(std::vector<UnitSpec>& units) { rename_tensors(units, path_in_wrapper); }

void name_as_stored(const TensorReader& stored, std::vector<UnitSpec>& units, WeightSource& weights) {
  change_tensors(units, [&](TensorSpec& tensor) {
    if (tensor.experts && stored.shapes().contains(tensor.name)) tensor.experts->saved_apart = false;
  });
  const auto is_older = [](const auto& entry) { return entry.first.starts_with(kOlderNames.front().stored); };
  if (std::ranges::none_of(stored.shapes(), is_older)) return;
  rename_tensors(units, older_name_of);
  weights = [by_path = std::move(weights)](TensorSpec tensor, int64_t first, std::span<float> values) {
    tensor.name = path_of_stored(tensor.name);
    by_path(tensor, first, values);
  };
}

}  // namespace strain
