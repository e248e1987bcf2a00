#pragma once

#include "trainer/zero/parameters.h"
#include "trainer/zero/shard_math.h"

namespace strain {

enum class State { kMaster, kMean, kVariance };

// This rank's shard of the fp32 master weights and Adam's moments, on the device or offloaded to the host.
// Every call only issues work.
class Optimizer {
 public:
  // The master weights start as this rank's shard of `parameters`, and so as already rounded.
  Optimizer(const Plan& plan, Device& device, Communicator& communicator, Parameters& parameters);

  // Reduces the ranks' gradients in `wire` and takes this rank's shard. `first` and `last` say which of the
  // unit's reductions in this step it is. Every rank must call it.
  void receive(size_t unit, Slot& wire, bool first, bool last);

  // For each unit, in fp64, the squared norm of the shard that was last received.
  Slot& squared_norms() { return squared_norms_; }

  // Starts the update of every unit, in the order in which the next forward pass needs them. Parameters that
  // are spared decay get `undecayed`.
  void update(const AdamStep& decayed, const AdamStep& undecayed);

  // Whether deliver() would return without waiting.
  bool can_deliver(size_t unit) const;

  // After an update: has the new weights reach this rank's shard of the parameters.
  void deliver(size_t unit);

  // The whole unit's state, in fp32 on the host. Waits for it. Every rank must call it.
  at::Tensor gather(size_t unit, State state);

 private:
  struct Shard {
    Slot state;    // master weights, mean, variance and, if the plan has one, the gradient's sum
    Slot mailbox;  // the reduced gradient arrives here; under offload, the new weights also leave from here
  };

  int64_t first_element(size_t unit) const { return communicator_.rank() * plan_.units[unit].shard_numel; }
  float* array(size_t unit, int64_t index) const;
  void update_range(size_t unit, const AdamStep& step, int64_t begin, int64_t end);

  const Plan& plan_;
  Device& device_;
  Communicator& communicator_;
  Parameters& parameters_;
  std::unique_ptr<ShardMath> math_;
  std::unique_ptr<Stream> transfer_;
  std::vector<Shard> shards_;
  Slot squared_norms_;
};

}  // namespace strain
