#include "trainer/pretrained/wrapped_adapter.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/io/unicode.h"
#include "trainer/pretrained/wrapped_tensors.h"

namespace strain {
namespace {

// PEFT starts B as zeros, and it stays so in a module that no record has reached.
bool changes_its_module(const StoredAdapter& stored, const std::string& name) {
  if (!name.ends_with(kPeftSuffixB)) return !name.ends_with(kPeftSuffixA);
  std::vector<float> values(numel_of(stored.reader().shapes().at(name)));
  stored.read(name, 0, values);
  return std::ranges::any_of(values, [](float value) { return value != 0; });
}

// Returns the path of each module that has one of these names and holds a tensor that trains.
std::set<std::string> paths_of_saved(const std::string& name, const AttachedAdapter& adapter) {
  std::set<std::string> paths;
  for (const auto& [tensor, origin] : adapter.origins) {
    if (!tensor.starts_with(kPeftPrefix)) continue;
    for (std::string path = tensor.substr(kPeftPrefix.size()); path.find('.') != std::string::npos;) {
      path.resize(path.rfind('.'));
      if (names_module(name, path)) paths.insert(path);
    }
  }
  return paths;
}

}  // namespace

std::optional<std::string> pass_over_other_modules(const StoredAdapter& stored, bool trains, Model& model) {
  const auto is_in_text_model = [](const std::string& module) { return module.starts_with(kTextModelPath); };
  if (std::ranges::none_of(stored.modules(), is_in_text_model)) {
    throw Error(
        "{}: none of the adapter's modules, such as {}, is within {}, where transformers keeps this model's "
        "text model. Merge the adapter with PEFT's merge_and_unload(), and use the merged model.",
        stored.folder().string(), in_quotes(*stored.modules().begin()),
        kTextModelPath.substr(0, kTextModelPath.size() - 1));
  }
  int64_t count = 0;
  for (const auto& [name, shape] : stored.reader().shapes()) {
    const std::string path = name.substr(kPeftPrefix.size());
    if (is_text_tensor(path)) continue;
    if (trains && changes_its_module(stored, name)) {
      throw Error(
          "{}: the adapter has trained {}, which is outside the text model, and this run would lose that. "
          "First merge the adapter with strain export.",
          stored.folder().string(), in_quotes(path));
    }
    model.unused_tensors.insert(path);
    ++count;
  }
  if (count == 0) return std::nullopt;
  return fmt::format("the adapter's {} tensors outside the text model have no effect here, and are left out",
                     count);
}

void confine_to_text_model(AttachedAdapter& adapter) {
  AdapterConfig& config = adapter.config;
  // A stored adapter's own exclusions may concern the text model, so they stay.
  if (!config.stored.has("exclude_modules")) {
    config.stored = config.stored.clone();
    config.stored.set("exclude_modules", R"json("(?!model\\.language_model\\.).*")json");
  }
  // The exclusions do not apply to the modules to save, so those get their whole paths.
  std::set<std::string> saved;
  for (const std::string& name : config.modules_to_save) saved.merge(paths_of_saved(name, adapter));
  config.modules_to_save.assign(saved.begin(), saved.end());
}

}  // namespace strain
