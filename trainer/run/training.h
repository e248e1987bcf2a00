#pragma once

#include "trainer/run/prepare.h"

namespace strain {

enum class RunEnd {
  kFinished,  // the output folder holds the trained model
  kStopped,   // by a signal or the time limit, with a checkpoint to resume from
};

// Chooses the plan, loads the model, and trains it for the steps that are left. Every rank must call it.
RunEnd train_model(PreparedRun& run);

}  // namespace strain
