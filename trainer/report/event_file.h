#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "trainer/report/monitor.h"

namespace strain {

// Scalars for TensorBoard, under transformers' tags, in one file of `folder` whose name ends with the run's
// id. `done_steps` are those that the run resumes after.
std::unique_ptr<Monitor> open_event_file(const std::filesystem::path& folder, const std::string& run_id,
                                         int64_t done_steps);

// Removes that run's file, if the folder has it.
void remove_event_file(const std::filesystem::path& folder, const std::string& run_id);

}  // namespace strain
