// A run's figures as text.
#pragma once

#include <optional>
#include <string>

#include "trainer/report/records.h"

namespace strain {

// Over some steps, for all ranks together.
struct Speed {
  double tokens_per_second = 0;
  std::optional<double> share_of_peak;
};

struct Progress {
  StepRecord record;
  int64_t total_steps = 0;
  Speed speed;
  int64_t memory_bytes = 0;
  double seconds_left = 0;
};

// For a job's output file.
std::string progress_line(const Progress& progress);

// For a terminal: shorter than `columns`, with as many of the figures as fit.
std::string progress_bar(const Progress& progress, int columns);

// "5120 tokens/s", with `separator` and "41% of peak" where that is known.
std::string speed_text(const Speed& speed, const char* separator);

// "812 MiB", or "12.5 GiB".
std::string memory_text(int64_t bytes);

// 1:05, or 2:01:05.
std::string clock_time(double seconds);

}  // namespace strain
