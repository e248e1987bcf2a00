#pragma once

namespace strain {

struct ReportFlags {
  double logging_steps = 500;  // below 1: that share of all steps
  bool logging_first_step = false;
};

}  // namespace strain
