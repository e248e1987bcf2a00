#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/communicator.h"
#include "runtime/rank_work.h"
#include "trainer/models/model.h"
#include "trainer/zero/slot.h"
#include "trainer/zero/votes.h"

namespace strain {

// Adds up a step's loss and its named sums over micro-batches and ranks. The gradient norm, the votes and
// each rank's work travel in the same all-reduce, so that a step waits for the device only once.
class StepSums {
 public:
  struct Totals {
    double loss;
    double squared_norm;
    StepVotes votes;
    std::map<std::string, double> named;
    std::vector<RankWork> work;  // what each rank gave; empty if there is only one
  };

  // Every rank must give the same names, in the same order.
  StepSums(Device& device, Communicator& communicator, int64_t unit_count, std::vector<std::string> names);

  // Only issues work. Throws if a sum's name was not given to the constructor.
  // Each of the `sharing_ranks` gives the same named sums, which count once.
  void add(const StepTerms& terms, int sharing_ranks);

  // Returns the totals over all ranks, and resets the sums. `squared_norms` is fp64, with one element for
  // each unit. Every rank must call it, and all get the same bits.
  Totals collect(Slot& squared_norms, const StepVotes& votes, const RankWork& mine = {});

 private:
  int64_t index_of(const std::string& name) const;
  void clear();

  Stream& compute_;
  Communicator& communicator_;
  std::vector<std::string> names_;
  Slot on_device_;  // the loss, the named sums, the squared norms, the ranks' work and the votes, in that
                    // order
  Slot on_host_;
};

}  // namespace strain
