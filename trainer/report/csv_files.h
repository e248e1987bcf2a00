#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "trainer/report/monitor.h"

namespace strain {

// metricsSUFFIX.csv, with a row for each logged step, and evalSUFFIX.csv with one for each evaluation.
// `done_steps` are those that the run resumes after.
std::unique_ptr<Monitor> open_csv_files(const std::filesystem::path& folder, const std::string& suffix,
                                        int64_t done_steps);

}  // namespace strain
