#include "tests/gpu/stand_in/model.h"

#include <array>

#include "tests/gpu/stand_in/entry.h"

namespace stand_in {
namespace {

constexpr std::array kModels{Model{"A100", 80, size_t{40} << 30, 108, 164 << 10, 40 << 20},
                             Model{"H100", 90, size_t{80} << 30, 132, 228 << 10, 50 << 20}};

Model chosen_model() {
  const char* given = std::getenv("FAKE_GPU_MODEL");
  const std::string name = given == nullptr ? kModels.front().name : given;
  for (Model model : kModels) {
    if (name != model.name) continue;
    model.capability = static_cast<int>(setting("FAKE_GPU_CAPABILITY", model.capability));
    model.memory_bytes = setting("FAKE_GPU_MEMORY", model.memory_bytes);
    return model;
  }
  give_up("FAKE_GPU_MODEL is \"" + name + "\". Give A100 or H100.");
}

}  // namespace

const Model& model() {
  static const Model chosen = chosen_model();
  return chosen;
}

}  // namespace stand_in
