#include "trainer/checkpoint/stored_state.h"

#include <fmt/ranges.h>

#include "trainer/checkpoint/layout.h"
#include "trainer/formats/peft.h"
#include "trainer/formats/tensor_reader.h"
#include "trainer/pretrained/stored_form.h"

namespace strain {

WeightSource stored_state(const Checkpoint& checkpoint, State state, std::span<const UnitSpec> units) {
  std::map<std::string, std::shared_ptr<const TensorReader>> readers;
  for (const StoredFile& file : checkpoint.manifest.files) {
    const bool is_of_state = file.name.starts_with(file_prefix(state)) ||
                             (state == State::kMaster && file.name == kAdapterWeightsFile);
    if (!is_of_state || !file.name.ends_with(".safetensors")) continue;
    const auto reader = std::make_shared<const TensorReader>(checkpoint.folder / file.name);
    for (const auto& [name, shape] : reader->shapes()) readers[name] = reader;
  }
  const auto refuse = [&](const std::string& name, const std::string& there, const std::string& here) {
    throw Error(
        "{}: the tensor \"{}\" {} there, and {} in this model, so the run cannot resume. Give the run's own "
        "model, or another --output_dir.",
        checkpoint.folder.string(), name, there, here);
  };
  const auto of_shape = [](const std::vector<int64_t>& shape) {
    return fmt::format("has the shape {}", shape);
  };
  auto unclaimed = readers;
  std::map<std::string, StoredForm> forms;
  for (const UnitSpec& unit : units) {
    for (const ParamSpec& param : unit.params) {
      if (param.frozen) continue;
      for (const TensorSpec& tensor : param.tensors) {
        const StoredForm& form = forms[tensor.name] = saved_form(tensor);
        for (const std::string& name : form.names) {
          if (unclaimed.erase(name) == 0) refuse(name, "is missing", of_shape(form.shape));
          const auto& shape = readers[name]->shapes().at(name);
          if (shape != form.shape) refuse(name, of_shape(shape), of_shape(form.shape));
        }
      }
    }
  }
  if (!unclaimed.empty()) refuse(unclaimed.begin()->first, "is stored", "has no place");
  return [readers = std::move(readers), forms = std::move(forms)](const TensorSpec& tensor, int64_t first,
                                                                  std::span<float> values) {
    forms.at(tensor.name)
        .read_parts(first, values, [&](const std::string& name, int64_t at, std::span<float> part) {
          readers.at(name)->read(name, at, part);
        });
  };
}

}  // namespace strain
