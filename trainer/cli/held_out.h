#pragma once

#include "trainer/data/dataset.h"
#include "trainer/models/model.h"
#include "trainer/zero/parameters.h"

namespace strain {

// The mean loss per label, with the records shared among the ranks. Every rank must call it.
double held_out_loss(const Dataset& data, int64_t batch_size, const Model& model, Parameters& parameters,
                     Device& device, Communicator& communicator);

}  // namespace strain
