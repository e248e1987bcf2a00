#pragma once

#include "trainer/config/settings.h"
#include "trainer/models/model.h"

namespace strain {

// Throws unless the model can share its sequences among as many ranks as the settings say.
void check_sequence_sharing(const Model& model, const Settings& settings);

}  // namespace strain
