#pragma once

#include "runtime/communicator.h"
#include "trainer/zero/slot.h"
#include "trainer/zero/votes.h"

namespace strain {

// Sums the loss over micro-batches and ranks, and other numbers with it, for one wait on the device.
class Tally {
 public:
  struct Totals {
    double loss;
    double others;
    Votes votes;
  };

  Tally(Device& device, Communicator& communicator, int64_t other_count);

  void add_loss(const at::Tensor& loss);

  // Adds up `others` (fp64; null where the count is 0) of all ranks as well, and starts afresh. Every rank
  // must call it, and all get the same bits.
  Totals collect(Slot* others, const Votes& votes = {});

 private:
  void clear();

  Stream& compute_;
  Communicator& communicator_;
  Slot on_device_;  // the loss, the others and the votes
  Slot on_host_;
};

}  // namespace strain
