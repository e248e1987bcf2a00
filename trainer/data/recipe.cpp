#include "trainer/data/recipe.h"

#include <algorithm>

namespace strain {

int64_t sequence_length(const Recipe& recipe, std::optional<int64_t> positions,
                        std::optional<int64_t> model_max_length) {
  constexpr int64_t kUsualLength = 1024;
  const int64_t room = positions.value_or(INT64_MAX);
  const int64_t advised = recipe.models_language() ? model_max_length.value_or(INT64_MAX) : INT64_MAX;
  const bool takes_advice = recipe.task == Task::kClm && advised <= positions.value_or(kUsualLength);
  return std::min({recipe.max_seq_length.value_or(takes_advice ? advised : kUsualLength), advised, room});
}

}  // namespace strain
