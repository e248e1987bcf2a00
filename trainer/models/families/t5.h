#pragma once

#include "trainer/models/families/t5_config.h"
#include "trainer/models/model.h"

namespace strain {

Model make_t5(const T5Config& config);

}  // namespace strain
