#include "trainer/memory/needs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "trainer/zero/plan.h"

namespace strain {
namespace {

// More than any machine has, and little enough that sums and multiples do not overflow.
constexpr double kMostBytes = 0x1p50;

}  // namespace

Needs needs_of(const Model& model, const Scenario& scenario) {
  const Settings& settings = scenario.settings;
  const Plan plan = plan_training(model.units, settings, scenario.ranks, padding_for(scenario.on_gpu));
  const auto pass_bytes = [&](const BatchShape& batch, bool training) {
    const Workload work{batch, settings.precision, scenario.on_gpu, training, settings.recompute};
    return std::llround(std::min(model.activation_bytes(work), kMostBytes));
  };
  // The export gathers one unit at a time in fp32, and writes it from the host.
  const int64_t export_bytes =
      std::ranges::max(plan.units, {}, &UnitPlan::numel).numel * element_bytes(DType::kFp32);
  return {.parameter_count = plan.parameter_count,
          .state_bytes = plan.device_bytes(),
          .activation_bytes = std::max<int64_t>(
              {pass_bytes(scenario.training, true), pass_bytes(scenario.evaluation, false), export_bytes}),
          .host_bytes = plan.host_bytes() + (scenario.on_gpu ? export_bytes : 0),
          .disk_bytes = plan.disk_bytes()};
}

int64_t resident_bytes(const Needs& needs, bool on_gpu) {
  return needs.host_bytes + (on_gpu ? 0 : needs.device_bytes());
}

bool fits(const Needs& needs, bool on_gpu, const Room& room) {
  return resident_bytes(needs, on_gpu) <= room.host_bytes &&
         (!on_gpu || needs.device_bytes() <= room.gpu_bytes);
}

std::string size_text(int64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.0f} MiB", std::ceil(mebibytes))
                          : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

}  // namespace strain
