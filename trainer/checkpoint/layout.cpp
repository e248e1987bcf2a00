#include "trainer/checkpoint/layout.h"

#include <algorithm>

#include "trainer/checkpoint/manifest.h"
#include "trainer/formats/safetensors.h"

namespace strain {
namespace {

constexpr int64_t kElementBytes = sizeof(float);

// The file keeps the tensors in the order of the unit's flat buffer, so each shard is one contiguous range.
UnitFiles lay_out(std::vector<PlacedTensor> tensors, int64_t shard_begin, int64_t shard_end) {
  std::ranges::stable_sort(tensors, {}, &PlacedTensor::offset);
  std::vector<TensorShape> shapes;
  shapes.reserve(tensors.size());
  for (const PlacedTensor& tensor : tensors) shapes.push_back({tensor.spec->name, tensor.spec->shape});
  UnitFiles files{.header = safetensors_header(shapes)};
  files.bytes = std::ssize(files.header);
  for (const PlacedTensor& tensor : tensors) {
    for (const ElementRange& range : tensor.element_ranges(shard_begin, shard_end)) {
      if (files.mine.empty()) files.my_offset_bytes = files.bytes + range.first * kElementBytes;
      files.mine.push_back({range.first, range.offset - shard_begin, range.numel});
    }
    files.bytes += tensor.spec->numel() * kElementBytes;
  }
  return files;
}

}  // namespace

std::string file_prefix(State state) {
  if (state == State::kMaster) return "model-";
  return fmt::format("{}/{}-", kOptimizerFolder, state == State::kMean ? "exp_avg" : "exp_avg_sq");
}

Layout::Layout(std::span<const UnitSpec> specs, const Plan& plan, int rank) {
  std::map<std::string, std::string> weight_map;
  int64_t weight_bytes = 0;
  for (size_t unit = 0; unit < specs.size(); ++unit) {
    const std::vector<PlacedTensor> tensors = place_tensors(specs[unit], plan.units[unit]);
    const int64_t numel = plan.units[unit].shard_numel;
    UnitFiles& files = units.emplace_back(lay_out(tensors, rank * numel, (rank + 1) * numel));
    for (const State state : kStates) {
      files.names[index_of(state)] =
          fmt::format("{}{:05}-of-{:05}.safetensors", file_prefix(state), unit + 1, specs.size());
    }
    for (const PlacedTensor& tensor : tensors)
      weight_map[tensor.spec->name] = files.names[index_of(State::kMaster)];
    weight_bytes += files.bytes - std::ssize(files.header);
  }
  index = weights_index(weight_map, weight_bytes);
}

int64_t Layout::bytes() const {
  int64_t sum = 0;
  for (const UnitFiles& files : units) sum += files.bytes * std::ssize(files.names);
  return sum;
}

}  // namespace strain
