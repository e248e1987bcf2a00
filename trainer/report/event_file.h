#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "trainer/report/monitor.h"

namespace strain {

// Returns a monitor that writes TensorBoard scalars under the tags that transformers uses. They go into one
// file in `folder`, whose name ends with the run's id. `done_steps` is the step that the run resumes after.
std::unique_ptr<MetricsMonitor> open_event_file(const std::filesystem::path& folder,
                                                const std::string& run_id, int64_t done_steps);

// Removes a run's event file, if the folder has one.
void remove_event_file(const std::filesystem::path& folder, const std::string& run_id);

}  // namespace strain
