#pragma once

#include "runtime/communicator.h"
#include "trainer/models/weights.h"
#include "trainer/zero/store.h"

namespace strain {

// Fills `shard` with a unit's elements from `begin` on.
void load_shard(const at::Tensor& shard, int64_t begin, std::span<const PlacedTensor> tensors,
                const WeightSource& source);

// Holds the weights in the compute precision. Each rank owns a shard of every unit, and gathers the whole
// unit into a slot. A unit always returns to the same slot, so the views that the forward pass saved are
// valid again in the backward pass.
class Parameters {
 public:
  // A shard's slot, and the index of its first element there.
  struct ShardLocation {
    Slot& slot;
    int64_t first;
  };

  // Loads shard number `shard` of each unit, and involves no other rank.
  Parameters(std::span<const UnitSpec> specs, const Plan& plan, Device& device, int shard,
             const WeightSource& source);

  // Issues the all-gather of the unit into its slot, unless it is already there. Every rank must call it.
  void gather(size_t unit, Communicator& communicator);

  Slot& slot(size_t unit) { return whole_.slot(unit); }

  // Returns views of the unit's slot.
  Weights weights(size_t unit) const { return {specs_[unit], weights_[unit]}; }

  // Gives the unit's weights their gradients, as views of `flat`.
  void attach_gradients(size_t unit, const at::Tensor& flat);

  ShardLocation read_shard(size_t unit);

  // Replaces this rank's shard. `write` must issue the work that writes it to the given location.
  void replace_shard(size_t unit, const std::function<void(ShardLocation)>& write);

  std::vector<std::string> fallbacks() const { return shards_.fallbacks(); }

 private:
  bool stores_shards_apart() const { return !plan_.weight_shards.empty(); }
  int64_t first_element(size_t unit) const { return shard_ * plan_.units[unit].shard_numel; }

  std::span<const UnitSpec> specs_;
  const Plan& plan_;
  int shard_;
  std::unique_ptr<Stream> transfer_;
  Store whole_, shards_;
  std::vector<std::vector<Weight>> weights_;
};

}  // namespace strain
