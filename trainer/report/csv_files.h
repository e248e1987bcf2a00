#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "trainer/report/monitor.h"

namespace strain {

// Returns a monitor that writes metricsSUFFIX.csv, with a row per logged step, and evalSUFFIX.csv, with a row
// per evaluation. `done_steps` is the step that the run resumes after, or 0.
std::unique_ptr<MetricsMonitor> open_csv_files(const std::filesystem::path& folder, const std::string& suffix,
                                               int64_t done_steps);

}  // namespace strain
