#pragma once

#include <optional>

#include "trainer/config/flags.h"
#include "trainer/models/model.h"
#include "trainer/report/console.h"

namespace strain {

// Returns the weight of the routers' balancing loss in this run, or nothing for a model without experts.
// Throws if the user has asked for that loss and the model has no experts.
std::optional<double> choose_aux_loss_coef(const TrainFlags& flags, const Model& model,
                                           const Console& console);

}  // namespace strain
