#pragma once

#include <cstdint>

namespace strain {

// What the configuration of a mixture of experts says about its routers.
struct Routers {
  int64_t chosen = 1;           // the number of experts for each token
  double aux_loss_coef = 0;     // router_aux_loss_coef
  bool outputs_logits = false;  // output_router_logits, with which transformers adds that loss by itself
};

}  // namespace strain
