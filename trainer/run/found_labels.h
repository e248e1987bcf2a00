#pragma once

#include "trainer/config/flags.h"
#include "trainer/pretrained/locate.h"

namespace strain {

// Returns the model's flags with `found_labels` filled in, if the task classifies. The head's size must be
// known before the model is built, so the first rank reads the records once for their labels: the training
// records, or without `training` those to evaluate on. Every rank must call it.
ModelFlags with_found_labels(Job& job, ModelFlags model, const DataFlags& data, bool training,
                             Commits& commits);

}  // namespace strain
