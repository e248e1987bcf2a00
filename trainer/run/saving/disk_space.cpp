#include "trainer/run/saving/disk_space.h"

#include <algorithm>

#include "trainer/checkpoint/housekeeping.h"
#include "trainer/memory/needs.h"
#include "trainer/run/folder/folder_files.h"

namespace strain {
namespace {

// A run that has room for so many is more likely to be stopped, or tidied up after, than to fill the disk.
constexpr int64_t kPlentyOfCheckpoints = 100;

}  // namespace

std::optional<DiskSpace> measure_disk_space(const std::filesystem::path& output,
                                            const StartPoint& start_point) {
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(output, unknown);
  if (unknown || space.capacity == 0) return std::nullopt;
  const auto available = static_cast<int64_t>(space.available);

  std::vector<int64_t> steps = checkpoint_steps(output);
  if (!start_point.overwrites) {
    return DiskSpace{available + reclaimable_bytes(output),
                     std::ranges::count_if(steps, [&](int64_t step) { return step <= start_point.step(); })};
  }
  // If the overwritten run has left no model, its newest checkpoint stays until this run has a sound one.
  if (!steps.empty() && !holds_final_weights(output)) steps.erase(steps.begin());
  return DiskSpace{available + reclaimable_bytes(output, steps)};
}

std::optional<std::string> check_disk_space(const std::filesystem::path& output, const DiskNeeds& needs,
                                            const DiskSpace& space, const CheckpointFlags& flags) {
  const int64_t lowest_limit = flags.best.metric.empty() ? 1 : 2;  // the best one stays beside the newest
  int64_t at_a_time = needs.saves_ahead;
  if (flags.save_total_limit && at_a_time > 0) {
    // New checkpoints take the room of those that they replace, but each is written before one is removed.
    const int64_t kept = std::max(*flags.save_total_limit, lowest_limit);
    const int64_t most = std::max<int64_t>(1, kept + 1 - space.kept_checkpoints);
    at_a_time = flags.save_minutes ? most : std::min(at_a_time, most);
  }
  const int64_t fitting = std::max<int64_t>(0, space.free_bytes - needs.model_bytes) / needs.checkpoint_bytes;
  if (space.free_bytes >= needs.model_bytes && fitting >= at_a_time) return std::nullopt;

  const int64_t limit_that_fits = fitting > 0 ? space.kept_checkpoints + fitting - 1 : 0;
  const std::string shortfall = fmt::format(
      "{}: {} checkpoint{} of {} at a time and the model of {} do not fit the {} that is free. Free some "
      "space, or give {}.",
      output.string(), at_a_time, at_a_time == 1 ? "" : "s", size_text(needs.checkpoint_bytes),
      size_text(needs.model_bytes), size_text(space.free_bytes),
      limit_that_fits >= lowest_limit ? fmt::format("--save_total_limit {}", limit_that_fits)
                                      : "another --output_dir");
  if (flags.save_total_limit || fitting < kPlentyOfCheckpoints) throw Error("{}", shortfall);
  return "warning: " + shortfall;
}

}  // namespace strain
