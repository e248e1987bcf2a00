// The run that `strain plan` estimates, worked out from the flags alone, without weights or data.
#pragma once

#include "runtime/job.h"
#include "trainer/config/flags.h"
#include "trainer/memory/needs.h"

namespace strain {

struct EstimatedRun {
  Model model;
  Scenario scenario;                  // the worst case, in which every record has the greatest length
  int64_t sequences_per_example = 1;  // 2 for a pair of answers
};

// Fetches only the model's configuration and, if the flags add tokens, its tokenizer.
EstimatedRun estimate_run(Job& job, const PlanFlags& flags);

// Returns the least that `strain train` would need, which splits batches down to single records.
Scenario in_single_records(const Model& model, Scenario scenario, const AvailableMemory& available,
                           int64_t sequences_per_record);

}  // namespace strain
