#pragma once

#include "trainer/zero/parameters.h"
#include "trainer/zero/rank_groups.h"
#include "trainer/zero/reducer.h"
#include "trainer/zero/shard_math.h"
#include "trainer/zero/state.h"

namespace strain {

using StateSources = std::array<WeightSource, kStates.size()>;

// Holds and updates this rank's shard of the fp32 master weights and of Adam's moments. All calls except
// gather() and restore() are asynchronous. A unit that is wholly frozen has no state, and must not be given
// to receive() or copy_slice().
class Optimizer {
 public:
  // The master weights start as a copy of this rank's shard of `parameters`, so they are already rounded to
  // the compute precision.
  Optimizer(const Plan& plan, const Settings& settings, Device& device, const RankGroups& groups,
            Parameters& parameters);

  // Reduces the ranks' gradients in `wire`, which it overwrites, and keeps this rank's shard. `first` and
  // `last` say whether this is the unit's first or last reduction of the step. Only the last goes on
  // to the other replicas. Every rank must call it.
  void receive(size_t unit, Slot& wire, bool first, bool last);

  // Returns the squared norm of this rank's slice of each unit's reduced gradient, in fp64.
  Slot& squared_norms() { return squared_norms_; }

  // Starts an update. It proceeds unit by unit, a little ahead of what finish_through() asks for, so that it
  // overlaps the next forward pass. `undecayed` applies to the parameters that have no weight decay.
  void begin_update(const AdamStep& decayed, const AdamStep& undecayed);

  // Issues the update of all units up to and including this one, which replaces this rank's shards of the
  // parameters.
  void finish_through(size_t unit);

  // Returns the whole unit's latest state, in fp32 on the host. Every rank must call it.
  at::Tensor gather(size_t unit, State state);

  // Copies this rank's slice of that state to host memory, which must be pinned if the optimizer runs on a
  // GPU.
  void copy_slice(size_t unit, State state, Slot& to);

  // Replaces this rank's shards of the unit's state, without rounding. Call it only before the first update.
  void restore(size_t unit, std::span<const PlacedTensor> tensors, const StateSources& sources);

  std::vector<std::string> fallbacks() const { return state_.fallbacks(); }

 private:
  bool is_frozen(size_t unit) const { return plan_.units[unit].numel == 0; }
  int64_t first_element(size_t unit) const { return groups_.shards.rank() * plan_.units[unit].shard_numel; }
  int64_t first_of_slice(size_t unit) const {
    return groups_.slice_in_shard() * plan_.units[unit].slice_numel;
  }
  void reduce(size_t unit, Slot& wire, Slot& to, bool over_replicas);
  void reduce_sum_over_replicas(size_t unit, Slot& wire, Slot& sum);
  void add_arrived(size_t unit, Slot& sum, bool restart);
  void copy_from_wire(size_t unit, Slot& wire, Slot& to);
  void update_ahead_of(size_t unit);
  void update(size_t unit, ShardLocation out);
  void deliver(size_t unit, ShardLocation location);

  const Plan& plan_;
  Device& device_;
  RankGroups groups_;
  Parameters& parameters_;
  Reducer reducer_;
  std::optional<Reducer> replica_reducer_;
  std::unique_ptr<ShardMath> math_;
  std::unique_ptr<Stream> transfer_;
  Store state_, reduced_, transit_;
  Slot squared_norms_;
  AdamStep decayed_{}, undecayed_{};
  size_t updated_, finished_;  // the units whose latest update has been issued, and delivered
};

}  // namespace strain
