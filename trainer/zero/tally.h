#pragma once

#include "runtime/communicator.h"
#include "trainer/zero/slot.h"
#include "trainer/zero/votes.h"

namespace strain {

// Sums the loss over micro-batches and ranks, and the gradient's norm and the votes with it, for one wait on
// the device.
class Tally {
 public:
  struct Totals {
    double loss;
    double squared_norm;
    Votes votes;
  };

  Tally(Device& device, Communicator& communicator, int64_t unit_count);

  void add_loss(const at::Tensor& loss);

  // Adds up all ranks' `squared_norms` (fp64, one for each unit) and votes as well, and starts afresh. Every
  // rank must call it, and all get the same bits.
  Totals collect(Slot& squared_norms, const Votes& votes);

 private:
  void clear();

  Stream& compute_;
  Communicator& communicator_;
  Slot on_device_;  // the loss, the squared norms and the votes
  Slot on_host_;
};

}  // namespace strain
