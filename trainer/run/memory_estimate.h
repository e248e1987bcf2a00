// The run that `strain plan` estimates, worked out from the flags alone, without weights or data.
#pragma once

#include "runtime/job.h"
#include "trainer/config/flags.h"
#include "trainer/memory/chooser.h"

namespace strain {

struct EstimatedRun {
  Model model;
  Scenario scenario;                  // the worst case, in which every record has the greatest length
  PlanRequest request;                // the same run, as the chooser sees it
  int64_t sequences_per_example = 1;  // 2 for a pair of answers
};

// Fetches only the model's configuration and, if the flags add tokens, its tokenizer.
EstimatedRun estimate_run(Job& job, const PlanFlags& flags);

}  // namespace strain
