#include "trainer/checkpoint/export.h"

#include "trainer/formats/tensor_writer.h"
#include "trainer/io/digest.h"
#include "trainer/pretrained/stored_form.h"
#include "trainer/pretrained/weights.h"

namespace strain {
namespace {

void require_finite(const TensorSpec& tensor, std::span<const float> values) {
  if (all_finite(values)) return;
  throw Error(
      "the trained tensor \"{}\" has values that are not finite, so no model is written. Go back to an "
      "earlier checkpoint with a lower learning rate, or train in bf16 if this was fp16.",
      tensor.name);
}

}  // namespace

std::string export_weights(Job& job, Engine& engine, std::span<const UnitSpec> units, const Plan& plan,
                           const std::optional<std::filesystem::path>& file) {
  std::vector<TensorShape> shapes;
  for (size_t unit = 0; unit < units.size(); ++unit) {
    for (const PlacedTensor& tensor : place_tensors(units[unit], plan.units[unit])) {
      add_saved_shapes(*tensor.spec, shapes);
    }
  }
  std::optional<TensorWriter> writer;
  Digest digest;
  digest.add(std::as_bytes(std::span<const char>(safetensors_header(shapes))));
  for (size_t unit = 0; unit < units.size(); ++unit) {
    const at::Tensor flat = engine.gather(unit, State::kMaster);
    job.together([&] {
      if (!file) return;
      if (!writer) writer.emplace(*file, shapes);
      for (const PlacedTensor& tensor : place_tensors(units[unit], plan.units[unit])) {
        for (const ElementRange& range : tensor.element_ranges()) {
          const std::span<const float> values(flat.data_ptr<float>() + range.offset, range.numel);
          require_finite(*tensor.spec, values);
          writer->append(values);
          digest.add(std::as_bytes(values));
        }
      }
      if (unit + 1 == units.size()) writer->commit();
    });
  }
  return digest.hex();
}

}  // namespace strain
