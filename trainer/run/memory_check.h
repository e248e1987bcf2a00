#pragma once

#include "trainer/config/plan_choice.h"
#include "trainer/memory/budget.h"

namespace strain {

// Call it before the model is allocated. It finds which batches must be split to fit the GPU or the job's
// memory, and tells the user. It fails the job if the model, or one record, cannot fit. Without `enforce` it
// neither splits nor fails. Its advice leaves out the `open` choices, which have been tried. Every rank must
// call it, outside Job::together.
MemoryBudget check_memory(Job& job, const JobMemory& shared, const Model& model, const Settings& settings,
                          const TrainingSteps& steps, const HeldOutBatches& held_out, bool enforce,
                          const OpenChoices& open = {});

}  // namespace strain
