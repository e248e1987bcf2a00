#include "trainer/pretrained/stored_form.h"

#include <fmt/core.h>

#include <algorithm>

namespace strain {
namespace {

std::string as_in_folders(const TensorSpec& tensor, std::string name) {
  const size_t at = tensor.in_folders ? name.rfind(tensor.in_folders->part) : std::string::npos;
  if (at != std::string::npos) name.replace(at, tensor.in_folders->part.size(), tensor.in_folders->other);
  return name;
}

// `name` is a name of the whole tensor.
StoredForm experts_apart(const TensorSpec& tensor, std::string_view name) {
  const ExpertLayout& layout = tensor.experts.value();
  StoredForm form{.shape = {tensor.shape[1] / layout.stacked, tensor.shape[2]}};
  form.names.reserve(tensor.shape[0] * layout.stacked);
  for (int64_t expert = 0; expert < tensor.shape[0]; ++expert) {
    for (const std::string& matrix : layout.matrix_names)
      form.names.push_back(fmt::format("{}.{}.{}.weight", name.substr(0, name.rfind('.')), expert, matrix));
  }
  return form;
}

}  // namespace

void StoredForm::read_parts(
    int64_t first, std::span<float> values,
    const std::function<void(const std::string&, int64_t, std::span<float>)>& read) const {
  const int64_t each = numel_of(shape);
  while (!values.empty()) {
    const int64_t count = std::min(each - first % each, std::ssize(values));
    read(names.at(first / each), first % each, values.first(count));
    first += count;
    values = values.subspan(count);
  }
}

StoredForm saved_form(const TensorSpec& tensor) {
  const std::string name = as_in_folders(tensor, tensor.name);
  if (tensor.experts && tensor.experts->saved_apart) return experts_apart(tensor, name);
  return {{name}, tensor.shape};
}

void add_saved_shapes(const TensorSpec& tensor, std::vector<TensorShape>& shapes) {
  const StoredForm form = saved_form(tensor);
  for (const std::string& name : form.names) shapes.push_back({name, form.shape});
}

std::vector<StoredForm> stored_forms(const TensorSpec& tensor,
                                     const std::function<bool(const std::string&)>& is_stored) {
  std::vector<std::string> names{tensor.name};
  names.insert(names.end(), tensor.aliases.begin(), tensor.aliases.end());
  std::vector<StoredForm> forms;
  const auto consider = [&](StoredForm form) {
    const auto is_same = [&](const StoredForm& other) { return other.names[0] == form.names[0]; };
    if (is_stored(form.names[0]) && std::ranges::none_of(forms, is_same)) forms.push_back(std::move(form));
  };
  for (const std::string& name : names) {
    for (const std::string& spelling : {name, as_in_folders(tensor, name)}) {
      consider({{spelling}, tensor.shape});
      if (tensor.experts && !tensor.experts->matrix_names.empty()) consider(experts_apart(tensor, spelling));
    }
  }
  return forms;
}

}  // namespace strain
