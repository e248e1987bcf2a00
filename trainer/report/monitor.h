#pragma once

#include <array>
#include <cstdint>

#include "trainer/report/records.h"

namespace strain {

enum Section { kTraining, kEvaluation };

inline constexpr std::array kSectionNames{"train", "eval"};

// The metrics of one logged step or one evaluation.
struct Point {
  Section section;
  int64_t step;
  Scores values;
};

// A monitor records a run's metrics, for example for TensorBoard. When a run resumes, its monitors drop what
// they recorded after that step, and they never record a step twice. Any call may throw.
class MetricsMonitor {
 public:
  virtual ~MetricsMonitor() = default;

  virtual void add(const Point& point) = 0;

  // This is called after the run's last point.
  virtual void finish() {}
};

}  // namespace strain
