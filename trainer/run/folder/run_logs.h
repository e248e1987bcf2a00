#pragma once

#include <filesystem>
#include <string>

#include "trainer/report/records.h"

namespace strain {

// These return a line of metrics.jsonl and a line of eval.jsonl, without the line break.
std::string metrics_line(const StepRecord& record);
std::string evaluation_line(int64_t step, double epoch, const Scores& scores);

// Truncates such a log after the last complete line whose step is at most `step`.
void keep_log_through(const std::filesystem::path& log, int64_t step);

}  // namespace strain
