// Compares a run with the checkpoint that it resumes from.
#pragma once

#include "trainer/run/consistency.h"

namespace strain {

struct Changes {
  std::vector<std::string> descriptions;  // for the user
  bool has_new_precision = false;         // the stored loss scale is then of no use
};

// Returns what would make the run compute something other than it did when it was saved. A run may be
// extended, so the learning rate schedules are compared over its old length.
Changes changes_since(const RunState& saved, const std::vector<ComparedSetting>& compared_inputs,
                      const Settings& settings, const Recipe& recipe);

// Fails the job if the checkpoint was saved with --save_only_model. Every rank must call it.
void require_optimizer_state(Job& job, const Checkpoint& checkpoint);

// Fails the job if there are changes that the user has not accepted, and otherwise lists them. Every rank
// must call it.
void accept_or_refuse(Job& job, const Checkpoint& checkpoint, const Changes& changes, int64_t total_steps,
                      bool is_accepted);

}  // namespace strain
