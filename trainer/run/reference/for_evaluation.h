#pragma once

#include "trainer/memory/budget.h"
#include "trainer/pretrained/pretrained.h"
#include "trainer/tasks/reference.h"

namespace strain {

// Returns the reference for `strain evaluate`, or an empty one if the task needs none. Its model is the first
// of these that there is: --ref_model_name_or_path, the model that the evaluated one's run began with, an
// adapter's base model, and the evaluated model itself. It is loaded and freed again, so call this before the
// evaluated model is loaded. Every rank must call it.
Reference reference_for_evaluation(Job& job, const EvaluateFlags& flags, const Pretrained& evaluated,
                                   const Dataset& data, const MemoryBudget& budget, Device& device,
                                   Communicator& communicator);

}  // namespace strain
