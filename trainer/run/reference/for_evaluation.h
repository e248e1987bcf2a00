#pragma once

#include "trainer/memory/budget.h"
#include "trainer/pretrained/pretrained.h"
#include "trainer/tasks/reference.h"

namespace strain {

// Returns the reference for `strain evaluate`, or an empty one if the task needs none. Its model is the one
// that
// --ref_model_name_or_path names, or else the one that the evaluated model's run began with, or else the
// evaluated model itself. That model is loaded and freed again, so call this before the evaluated one is
// loaded. Every rank must call it.
Reference reference_for_evaluation(Job& job, const EvaluateFlags& flags, const Pretrained& evaluated,
                                   const Dataset& data, const MemoryBudget& budget, Device& device,
                                   Communicator& communicator);

}  // namespace strain
