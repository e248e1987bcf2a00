#pragma once

#include "runtime/communicator.h"
#include "trainer/ops/weight.h"
#include "trainer/zero/store.h"

namespace strain {

// Fills `shard` with a unit's elements from `begin` on.
void load_shard(const at::Tensor& shard, int64_t begin, std::span<const PlacedTensor> tensors,
                const WeightSource& source);

// The weights that compute uses. Each rank owns a shard of every unit, and gathers the rest into a slot. A
// unit always comes back to the same slot, so what the forward pass saved of it is valid again in the
// backward pass.
class Parameters {
 public:
  // Where a shard lives.
  struct Home {
    Slot& slot;
    int64_t first;
  };

  // Loads shard number `shard` of each unit, and involves no other rank.
  Parameters(std::span<const UnitSpec> specs, const Plan& plan, Device& device, int shard,
             const WeightSource& source);

  // Has the whole unit reach its slot, unless it is there already. Every rank must call it.
  void gather(size_t unit, Communicator& communicator);

  Slot& slot(size_t unit) { return whole_.slot(unit); }

  // Views of the slots, by unit and parameter.
  std::span<const std::vector<Weight>> weights() const { return weights_; }

  // Gives the unit's weights their gradients, as views of `flat`.
  void attach_gradients(size_t unit, const at::Tensor& flat);

  Home read_shard(size_t unit);

  // write(home) issues the work that replaces this rank's shard.
  void replace_shard(size_t unit, const std::function<void(Home)>& write);

  std::vector<std::string> fallbacks() const { return shards_.fallbacks(); }

 private:
  bool apart() const { return !plan_.weight_shards.empty(); }
  int64_t first_element(size_t unit) const { return shard_ * plan_.units[unit].shard_numel; }

  std::span<const UnitSpec> specs_;
  const Plan& plan_;
  int shard_;
  std::unique_ptr<Stream> transfer_;
  Store whole_, shards_;
  std::vector<std::vector<Weight>> weights_;
};

}  // namespace strain
