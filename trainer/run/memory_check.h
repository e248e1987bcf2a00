#pragma once

#include "trainer/memory/budget.h"

namespace strain {

// Call it before the model is allocated. It finds which batches must be split to fit the GPU or the job's
// memory, and tells the user. It fails the job if the model, or one record, cannot fit. Without `enforce` it
// neither splits nor fails. Every rank must call it, outside Job::together.
MemoryBudget check_memory(Job& job, const Device& device, const Model& model, const Settings& settings,
                          const TrainingSteps& steps, const HeldOutBatches& held_out, bool enforce);

}  // namespace strain
