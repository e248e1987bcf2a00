#pragma once

#include "trainer/models/weights.h"
#include "trainer/zero/sharded_store.h"

namespace strain {

// Fills `shard` with a unit's elements from `begin` on.
void load_shard(const at::Tensor& shard, int64_t begin, std::span<const PlacedTensor> tensors,
                const WeightSource& source);

// Returns a weight that describes the parameter's padding, and has no value yet.
Weight padded_weight(const ParamSpec& param, Padding padding);

// Holds the weights that the blocks compute with. A unit has a flat buffer in the compute precision, a frozen
// buffer, or both.
class Parameters {
 public:
  // Loads shard number `shard` of each unit, and involves no other rank.
  Parameters(std::span<const UnitSpec> specs, const Plan& plan, Device& device, int shard,
             const WeightSource& source);

  // Replaces this rank's shards of all that is not frozen, and involves no other rank. The optimizer's master
  // weights do not change.
  void load(const WeightSource& source);

  // Issues the all-gathers of the unit into its slots, unless it is already there. Every rank must call it,
  // with RankGroups::shards.
  void gather(size_t unit, Communicator& communicator);

  // These return the slots to lease while the unit's weights are in use. Either may be null.
  Slot* slot(size_t unit) { return flat_.has(unit) ? &flat_.slot(unit) : nullptr; }
  Slot* frozen_slot(size_t unit) { return frozen_.has(unit) ? &frozen_.slot(unit) : nullptr; }

  const Plan& plan() const { return plan_; }

  // Returns views of the unit's slots.
  Weights weights(size_t unit) const { return {specs_[unit], weights_[unit]}; }

  // Gives the unit's weights their gradients, as views of `flat`.
  void attach_gradients(size_t unit, const at::Tensor& flat);

  // Returns the flat buffers, whose shards the optimizer updates.
  ShardedStore& flat() { return flat_; }

  std::vector<std::string> fallbacks() const;

 private:
  void load_frozen(const WeightSource& source);
  Weight weight_of(size_t unit, size_t index);

  std::span<const UnitSpec> specs_;
  const Plan& plan_;
  Stream& compute_;
  std::unique_ptr<Stream> transfer_;
  ShardedStore flat_, frozen_;
  std::vector<std::vector<Weight>> weights_;
};

}  // namespace strain
