#pragma once

#include "trainer/zero/parameters.h"
#include "trainer/zero/reducer.h"
#include "trainer/zero/shard_math.h"
#include "trainer/zero/state.h"

namespace strain {

using StateSources = std::array<WeightSource, kStates.size()>;

// This rank's shard of the fp32 master weights and Adam's moments. Every call but gather() and restore() only
// issues work.
class Optimizer {
 public:
  // The master weights start as this rank's shard of `parameters`, and so as already rounded.
  Optimizer(const Plan& plan, const Settings& settings, Device& device, Communicator& communicator,
            Parameters& parameters);

  // Reduces the ranks' gradients in `wire`, which it overwrites, and takes this rank's shard. `first` and
  // `last` say which of the unit's reductions in this step it is. Every rank must call it.
  void receive(size_t unit, Slot& wire, bool first, bool last);

  // For each unit, in fp64, the squared norm of the step's reduced shard.
  Slot& squared_norms() { return squared_norms_; }

  // Starts an update. It goes unit by unit, a little ahead of what finish_through() asks for, so that it
  // overlaps the next forward pass. Parameters that are spared decay get `undecayed`.
  void begin_update(const AdamStep& decayed, const AdamStep& undecayed);

  // Has the new weights of the units up to this one replace this rank's shards of the parameters.
  void finish_through(size_t unit);

  // The whole unit's newest state, in fp32 on the host. Every rank must call it.
  at::Tensor gather(size_t unit, State state);

  // This rank's shard of it, into host memory that is pinned if the optimizer works on a GPU.
  void copy_shard(size_t unit, State state, Slot& to);

  // Replaces this rank's shards of the unit, exactly. Only before the first update.
  void restore(size_t unit, std::span<const PlacedTensor> tensors, const StateSources& sources);

  std::vector<std::string> fallbacks() const { return state_.fallbacks(); }

 private:
  int64_t first_element(size_t unit) const { return communicator_.rank() * plan_.units[unit].shard_numel; }
  void reduce(size_t unit, Slot& wire, Slot& to);
  void update_ahead_of(size_t unit);
  void update(size_t unit, Parameters::Home out);
  void deliver(size_t unit, Parameters::Home home);

  const Plan& plan_;
  Device& device_;
  Communicator& communicator_;
  Parameters& parameters_;
  Reducer reducer_;
  std::unique_ptr<ShardMath> math_;
  std::unique_ptr<Stream> transfer_;
  Store state_, reduced_, transit_;
  Slot squared_norms_;
  AdamStep decayed_{}, undecayed_{};
  size_t updated_, finished_;  // how many units the latest update has come through
};

}  // namespace strain
