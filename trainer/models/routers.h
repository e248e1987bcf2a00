#pragma once

namespace strain {

// What the configuration of a mixture of experts says about its routers' balancing loss.
struct Routers {
  double aux_loss_coef = 0;     // router_aux_loss_coef
  bool outputs_logits = false;  // output_router_logits, with which transformers adds that loss by itself
};

}  // namespace strain
