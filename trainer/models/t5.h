#pragma once

#include "trainer/models/model.h"
#include "trainer/models/t5_config.h"

namespace strain {

Model make_t5(const T5Config& config);

}  // namespace strain
