#include "trainer/checkpoint/load.h"

#include <fmt/ranges.h>

#include <cmath>
#include <cstring>
#include <numbers>

#include "runtime/error.h"
#include "trainer/kernels/random.h"

namespace strain {
namespace {

constexpr const char* kRemedy = "Use the config.json that belongs to these weights.";

// Returns the name under which the tensor is read, and strikes all of its names from `unclaimed`.
std::string claim(const TensorReader& reader, const TensorSpec& tensor, std::set<std::string>& unclaimed) {
  const std::string file = reader.path().string();
  std::vector<std::string> names{tensor.name};
  names.insert(names.end(), tensor.aliases.begin(), tensor.aliases.end());
  std::erase_if(names, [&](const std::string& name) { return unclaimed.erase(name) == 0; });
  if (names.empty()) {
    throw Error("{}: there is no tensor \"{}\", which the model's configuration calls for. {}", file,
                tensor.name, kRemedy);
  }
  if (const auto& shape = reader.shapes().at(names[0]); shape != tensor.shape) {
    throw Error("{}: the tensor \"{}\" has the shape {}, but the model's configuration gives {}. {}", file,
                names[0], shape, tensor.shape, kRemedy);
  }
  for (const std::string& alias : std::span(names).subspan(1)) {
    if (!stored_tensors_differ(reader, names[0], alias)) continue;
    throw Error(
        "{}: \"{}\" and \"{}\" are one tied weight in this model, but their stored values differ. Save the "
        "model with only the one that is right.",
        file, names[0], alias);
  }
  return names[0];
}

// The Box-Muller transform of the key's two halves.
double standard_normal(uint64_t key) {
  const double radius = std::sqrt(-2 * std::log((static_cast<double>(key >> 32) + 1) * 0x1p-32));
  return radius * std::cos(2 * std::numbers::pi * static_cast<uint32_t>(key) * 0x1p-32);
}

}  // namespace

WeightSource stored_weights(std::shared_ptr<const TensorReader> reader, std::span<const UnitSpec> units,
                            const std::set<std::string>& unused) {
  std::set<std::string> unclaimed;
  for (const auto& [name, shape] : reader->shapes()) {
    if (!unused.contains(name)) unclaimed.insert(name);
  }
  std::map<std::string, std::string> stored_names;
  for (const UnitSpec& unit : units) {
    for (const ParamSpec& param : unit.params) {
      for (const TensorSpec& tensor : param.tensors)
        stored_names[tensor.name] = claim(*reader, tensor, unclaimed);
    }
  }
  if (!unclaimed.empty()) {
    throw Error("{}: the model's configuration has no place for the tensor \"{}\" ({} such in all). {}",
                reader->path().string(), *unclaimed.begin(), unclaimed.size(), kRemedy);
  }
  return [reader = std::move(reader), stored_names](const TensorSpec& tensor, int64_t first,
                                                    std::span<float> values) {
    reader->read(stored_names.at(tensor.name), first, values);
  };
}

WeightSource random_weights(uint64_t seed) {
  return [seed](const TensorSpec& tensor, int64_t first, std::span<float> values) {
    uint64_t key = seed;
    for (const unsigned char letter : tensor.name) key = derive(key, letter);
    for (float& value : values) {
      value = static_cast<float>(tensor.mean + tensor.deviation * standard_normal(derive(key, first++)));
    }
  };
}

bool stored_tensors_differ(const TensorReader& reader, const std::string& first, const std::string& second) {
  const auto& shapes = reader.shapes();
  if (!shapes.contains(first) || !shapes.contains(second)) return false;
  if (shapes.at(first) != shapes.at(second)) return true;
  constexpr int64_t kPieceNumel = 1 << 16;
  const int64_t numel = TensorSpec{first, shapes.at(first)}.numel();
  std::vector<float> a, b;
  for (int64_t at = 0; at < numel; at += kPieceNumel) {
    a.resize(std::min(kPieceNumel, numel - at));
    b.resize(a.size());
    reader.read(first, at, a);
    reader.read(second, at, b);
    if (std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) != 0) return true;
  }
  return false;
}

}  // namespace strain
