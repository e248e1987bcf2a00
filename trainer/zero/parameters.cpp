#include "trainer/zero/parameters.h"

#include <ATen/ops/from_blob.h>
#include <c10/util/accumulate.h>

#include <algorithm>

namespace strain {
namespace {

// Fills elements [begin, end) of a unit, through a buffer that stays in the cache.
void load(const at::Tensor& flat, int64_t begin, int64_t end, std::span<const PlacedTensor> tensors,
          const WeightSource& source) {
  constexpr int64_t kPieceNumel = 1 << 18;
  std::vector<float> piece;
  flat.slice(0, begin, end).zero_();
  for (const auto& [spec, offset] : tensors) {
    const int64_t last = std::min(end, offset + spec->numel());
    for (int64_t first = std::max(begin, offset); first < last; first += kPieceNumel) {
      piece.resize(std::min(kPieceNumel, last - first));
      source(*spec, first - offset, piece);
      flat.narrow(0, first, std::ssize(piece)).copy_(at::from_blob(piece.data(), {std::ssize(piece)}));
    }
  }
}

at::Tensor view_of(const at::Tensor& flat, int64_t offset, at::IntArrayRef shape) {
  return flat.narrow(0, offset, c10::multiply_integers(shape)).view(shape);
}

}  // namespace

Parameters::Parameters(std::span<const UnitSpec> specs, const Plan& plan, Device& device, int shard,
                       const WeightSource& source)
    : plan_(plan), weights_(specs.size()) {
  for (size_t u = 0; u < specs.size(); ++u) {
    const UnitPlan& unit = plan.units[u];
    Slot& slot = slots_.emplace_back(device, Memory::kDevice, unit.numel, plan.precision);
    lease(device.compute(), {&slot}, [&] {
      load(slot.tensor(), shard * unit.shard_numel, (shard + 1) * unit.shard_numel,
           place_tensors(specs[u], unit), source);
    });
    for (size_t i = 0; i < specs[u].params.size(); ++i) {
      weights_[u].push_back({view_of(slot.tensor(), unit.offsets[i], specs[u].params[i].shape())});
    }
  }
}

void Parameters::attach_gradients(size_t unit, const at::Tensor& flat) {
  for (size_t i = 0; i < weights_[unit].size(); ++i) {
    Weight& weight = weights_[unit][i];
    weight.grad = view_of(flat, plan_.units[unit].offsets[i], weight.value.sizes());
    weight.sums = plan_.units[unit].sums;
  }
}

void Parameters::all_gather(size_t unit, Communicator& communicator) {
  lease(communicator.stream(), {&slots_[unit]}, [&] {
    communicator.all_gather(slots_[unit].address(), plan_.units[unit].shard_numel, plan_.precision);
  });
}

}  // namespace strain
