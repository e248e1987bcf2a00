#pragma once

#include <array>
#include <cstdint>

#include "trainer/report/records.h"

namespace strain {

enum Section { kTraining, kEvaluation };

inline constexpr std::array kSectionNames{"train", "eval"};

// The figures of a logged step or of an evaluation.
struct Point {
  Section section;
  int64_t step;
  Scores values;
};

// Something that keeps a run's figures. One that is made for a resumed run drops what it has of later steps,
// and none takes a step twice. Any call may throw.
class Monitor {
 public:
  virtual ~Monitor() = default;

  virtual void add(const Point& point) = 0;

  // After the run's last point.
  virtual void finish() {}
};

}  // namespace strain
