#include "trainer/checkpoint/layout.h"

#include <algorithm>
#include <numeric>

#include "trainer/checkpoint/manifest.h"
#include "trainer/formats/peft.h"
#include "trainer/pretrained/stored_form.h"

namespace strain {
namespace {

constexpr int64_t kElementBytes = sizeof(float);

// A file keeps the tensors in the order of the unit's flat buffer, so each shard is one contiguous range.
std::vector<PlacedTensor> in_file_order(const UnitSpec& spec, const UnitPlan& plan) {
  std::vector<PlacedTensor> tensors = place_tensors(spec, plan);
  std::ranges::stable_sort(tensors, {}, &PlacedTensor::offset);
  return tensors;
}

// Appends one set of files, still without names, that holds these units one after the other.
StateFiles& add_files(Layout& layout, std::span<const size_t> units, std::span<const UnitSpec> specs,
                      const Plan& plan, int slice) {
  std::vector<TensorShape> shapes;
  for (const size_t unit : units) {
    for (const PlacedTensor& tensor : in_file_order(specs[unit], plan.units[unit]))
      add_saved_shapes(*tensor.spec, shapes);
  }
  StateFiles files{.header = safetensors_header(shapes)};
  files.bytes = std::ssize(files.header);
  for (const size_t unit : units) {
    UnitPlace& place = layout.units[unit];
    place = {.files = layout.files.size(), .is_first = files.bytes == std::ssize(files.header)};
    const int64_t numel = plan.units[unit].slice_numel, slice_begin = slice * numel;
    for (const PlacedTensor& tensor : in_file_order(specs[unit], plan.units[unit])) {
      for (const ElementRange& range : tensor.element_ranges(slice_begin, slice_begin + numel)) {
        if (place.mine.empty()) place.my_offset_bytes = files.bytes + range.first * kElementBytes;
        place.mine.push_back({range.first, range.offset - slice_begin, range.numel});
      }
      files.bytes += tensor.spec->numel() * kElementBytes;
    }
  }
  return layout.files.emplace_back(std::move(files));
}

}  // namespace

std::string file_prefix(State state) {
  if (state == State::kMaster) return "model-";
  return fmt::format("{}/{}-", kOptimizerFolder, state == State::kMean ? "exp_avg" : "exp_avg_sq");
}

Layout::Layout(std::span<const UnitSpec> specs, const Plan& plan, int slice, OtherWeights others)
    : units(specs.size()), other_weights(std::move(others)) {
  std::vector<size_t> saved(specs.size());
  std::iota(saved.begin(), saved.end(), 0);
  std::erase_if(saved, [&](size_t unit) { return plan.units[unit].numel == 0; });
  if (has_adapters(specs)) {
    auto& names = add_files(*this, saved, specs, plan, slice).names;
    for (const State state : kStates) names[index_of(state)] = file_prefix(state) + kAdapterWeightsFile;
    names[index_of(State::kMaster)] = kAdapterWeightsFile;
    return;
  }
  std::map<std::string, std::string> weight_map;
  int64_t weight_bytes = 0;
  for (const size_t unit : saved) {
    StateFiles& added = add_files(*this, {&unit, 1}, specs, plan, slice);
    for (const State state : kStates) {
      added.names[index_of(state)] =
          fmt::format("{}{:05}-of-{:05}.safetensors", file_prefix(state), unit + 1, specs.size());
    }
    for (const PlacedTensor& tensor : place_tensors(specs[unit], plan.units[unit])) {
      for (const std::string& name : saved_form(*tensor.spec).names)
        weight_map[name] = added.names[index_of(State::kMaster)];
    }
    weight_bytes += added.bytes - std::ssize(added.header);
  }
  for (const TensorShape& tensor : other_weights.shapes()) weight_map[tensor.name] = kOtherWeightsFile;
  index = weights_index(weight_map, weight_bytes + other_weights.bytes());
}

int64_t Layout::bytes() const {
  int64_t sum = 0;
  for (const StateFiles& each : files) sum += each.bytes * std::ssize(each.names);
  return sum;
}

}  // namespace strain
