#include "trainer/models/expert_specs.h"

#include "trainer/models/specs.h"

namespace strain {
namespace {

// Adds the projections of one input as a single parameter. `names` has an entry for each of them.
void add_expert_projection(UnitSpec& unit, const std::string& name, TensorSpec tensor,
                           const ExpertStorage& storage, std::vector<std::string> names) {
  ExpertLayout& layout = tensor.experts.emplace();
  (storage.transposed ? layout.interleaved : layout.stacked) = std::ssize(names);
  if (!names.front().empty()) layout.matrix_names = std::move(names);
  layout.saved_apart = storage.saved_apart;
  layout.were_layers = storage.were_layers;
  tensor.in_folders = storage.in_folders;
  const TensorSpec bias{.name = tensor.name + "_bias",
                        .shape = {tensor.shape[0], tensor.shape[1]},
                        .experts = ExpertLayout{.interleaved = layout.interleaved}};
  if (storage.transposed) std::swap(tensor.shape[1], tensor.shape[2]);
  unit.add(name, {.tensors = {tensor}, .transposed = storage.transposed});
  if (storage.biased) unit.add(name + ".bias", {.tensors = {bias}, .decay = false});
}

}  // namespace

void add_experts(UnitSpec& unit, const std::string& name, const std::string& path, const ExpertShape& shape,
                 const ExpertStorage& storage, double deviation) {
  if (storage.biased && !storage.transposed)
    throw std::logic_error("the experts' biases can be padded only if gate and up take turns");
  const auto tensor = [&](const char* suffix, int64_t out, int64_t in) {
    return TensorSpec{path + suffix, {shape.count, out, in}, 0, static_cast<float>(deviation)};
  };
  add_expert_projection(unit, name + ".gate_up", tensor(".gate_up_proj", 2 * shape.width, shape.hidden),
                        storage, {storage.gate, storage.up});
  add_expert_projection(unit, name + ".down", tensor(".down_proj", shape.hidden, shape.width), storage,
                        {storage.down});
}

ParamSpec router_matrix(const std::string& path, const ExpertShape& shape, const ExpertStorage& storage,
                        double deviation) {
  TensorSpec tensor = matrix(path, shape.count, shape.hidden, deviation);
  tensor.in_folders = storage.in_folders;
  return {.tensors = {tensor}, .bare = true};
}

}  // namespace strain
