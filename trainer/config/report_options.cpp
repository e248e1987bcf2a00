#include <array>

#include "trainer/config/values.h"

namespace strain::config {
namespace {

// clang-format off
constexpr std::array kOptions = std::to_array<Option>({
  {"logging_steps", "N", kTrain, "Output", "Steps between log lines; below 1, a share of all steps [500]",
   SET(train.report.logging_steps, interval(given))},
  {"logging_first_step", "", kTrain, "Output", "Log the first step too",
   SET(train.report.logging_first_step, boolean(given))},
});
// clang-format on

}  // namespace

std::span<const Option> report_options() { return kOptions; }

void finish_report(Command /*command*/, Arguments& /*arguments*/) {}

}  // namespace strain::config
