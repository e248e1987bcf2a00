#include <array>

#include "trainer/config/values.h"

namespace strain::config {
namespace {

// clang-format off
constexpr std::array kOptions = std::to_array<Option>({
  {"overwrite_output_dir", "", kTrain, "Output", "Replace an earlier run's output",
   SET(train.checkpoints.overwrite_output_dir, boolean(given))},
});
// clang-format on

}  // namespace

std::span<const Option> checkpoint_options() { return kOptions; }

void finish_checkpoint(Command /*command*/, Arguments& /*arguments*/) {}

}  // namespace strain::config
