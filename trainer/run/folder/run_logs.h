#pragma once

#include <filesystem>
#include <string>

#include "trainer/report/records.h"

namespace strain {

// A line of metrics.jsonl, and one of eval.jsonl, without the line break.
std::string metrics_line(const StepRecord& record);
std::string evaluation_line(int64_t step, double epoch, const Scores& scores);

// Cuts such a log off after its last whole line of a step up to this one.
void keep_log_through(const std::filesystem::path& log, int64_t step);

}  // namespace strain
