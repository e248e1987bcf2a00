#include "trainer/checkpoint/export.h"

#include "trainer/tensors/tensor_writer.h"

namespace strain {

void export_weights(Job& job, Engine& engine, std::span<const UnitSpec> units, const Plan& plan,
                    const std::optional<std::filesystem::path>& file) {
  std::vector<TensorShape> shapes;
  for (size_t unit = 0; unit < units.size(); ++unit) {
    for (const PlacedTensor& tensor : place_tensors(units[unit], plan.units[unit])) {
      shapes.push_back({tensor.spec->name, tensor.spec->shape});
    }
  }
  std::optional<TensorWriter> writer;
  for (size_t unit = 0; unit < units.size(); ++unit) {
    const at::Tensor flat = engine.gather(unit, State::kMaster);
    job.together([&] {
      if (!file) return;
      if (!writer) writer.emplace(*file, shapes);
      for (const auto& [spec, offset] : place_tensors(units[unit], plan.units[unit])) {
        writer->append({flat.data_ptr<float>() + offset, static_cast<size_t>(spec->numel())});
      }
      if (unit + 1 == units.size()) writer->commit();
    });
  }
}

}  // namespace strain
