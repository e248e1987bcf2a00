// Formats a run's progress as text.
#pragma once

#include <optional>
#include <string>

#include "trainer/report/records.h"

namespace strain {

// The speed of all ranks together, averaged over some steps.
struct Speed {
  double tokens_per_second = 0;
  std::optional<double> mfu;  // model FLOPs utilization, as a fraction of the GPUs' peak
};

struct Progress {
  StepRecord record;
  int64_t total_steps = 0;
  Speed speed;
  int64_t memory_bytes = 0;
  double seconds_left = 0;
};

// Returns the line that is printed for a step.
std::string progress_line(const Progress& progress);

// Returns a progress bar for a terminal. It is shorter than `columns`, and has as many figures as fit.
std::string progress_bar(const Progress& progress, int columns);

// Returns "5120 tokens/s", followed by `separator` and "MFU 41.0%" if the MFU is known.
std::string speed_text(const Speed& speed, const char* separator);

// Returns text such as "812 MiB" or "12.5 GiB".
std::string memory_text(int64_t bytes);

// Returns text such as "1:05" or "2:01:05".
std::string clock_time(double seconds);

}  // namespace strain
