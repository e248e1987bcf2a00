#include "trainer/zero/parameters.h"

#include <ATen/ops/from_blob.h>
#include <c10/util/accumulate.h>

#include <algorithm>

namespace strain {
namespace {

at::Tensor view_of(const at::Tensor& flat, int64_t offset, at::IntArrayRef shape) {
  return flat.narrow(0, offset, c10::multiply_integers(shape)).view(shape);
}

// Returns the lengths of the tensors in one dimension, each followed by the length of its padding.
Weight::Lengths lengths_of(std::span<const TensorSpec> tensors, size_t dimension, Padding padding) {
  Weight::Lengths lengths;
  bool padded = false;
  for (const TensorSpec& tensor : tensors) {
    if (dimension >= tensor.shape.size()) return {};
    const int64_t length = tensor.shape[dimension], zeros = padded_shape(tensor, padding)[dimension] - length;
    lengths.insert(lengths.end(), {length, zeros});
    padded = padded || zeros > 0;
  }
  return padded ? lengths : Weight::Lengths();
}

Weight weight_of(const ParamSpec& param, const at::Tensor& flat, int64_t offset, Padding padding) {
  return {.value = view_of(flat, offset, padded_shape(param, padding)),
          .rows = lengths_of(param.tensors, 0, padding),
          .columns = lengths_of(std::span(param.tensors).first(1), 1, padding)};
}

}  // namespace

// Converts in pieces that fit the CPU cache, so that the fp32 copy never reaches main memory.
void load_shard(const at::Tensor& shard, int64_t begin, std::span<const PlacedTensor> tensors,
                const WeightSource& source) {
  constexpr int64_t kPieceNumel = 1 << 18;
  std::vector<float> piece;
  shard.zero_();
  for (const PlacedTensor& tensor : tensors) {
    const int64_t last = std::min(begin + shard.numel(), tensor.end());
    for (int64_t first = std::max(begin, tensor.offset); first < last; first += kPieceNumel) {
      piece.assign(std::min(kPieceNumel, last - first), 0);
      for (const ElementRange& range : tensor.element_ranges(first, first + std::ssize(piece)))
        source(*tensor.spec, range.first, std::span(piece).subspan(range.offset - first, range.numel));
      shard.narrow(0, first - begin, std::ssize(piece))
          .copy_(at::from_blob(piece.data(), {std::ssize(piece)}));
    }
  }
}

Parameters::Parameters(std::span<const UnitSpec> specs, const Plan& plan, Device& device, int shard,
                       const WeightSource& source)
    : specs_(specs),
      plan_(plan),
      shard_(shard),
      transfer_(device.make_stream()),
      whole_(plan.weights, device),
      shards_(plan.weight_shards, device),
      weights_(specs.size()) {
  for (size_t u = 0; u < specs.size(); ++u) {
    const UnitPlan& unit = plan.units[u];
    replace_shard(u, [&](ShardLocation location) {
      lease_here(device.compute(), {&location.slot}, [&] {
        load_shard(location.slot.tensor().narrow(0, location.first, unit.shard_numel), first_element(u),
                   place_tensors(specs[u], unit), source);
      });
    });
    for (size_t i = 0; i < specs[u].params.size(); ++i) {
      weights_[u].push_back(weight_of(specs[u].params[i], slot(u).tensor(), unit.offsets[i], unit.padding));
    }
  }
}

void Parameters::gather(size_t unit, Communicator& communicator) {
  if (whole_.holds(unit)) return;
  const int64_t numel = plan_.units[unit].shard_numel;
  Slot& whole = slot(unit);
  if (stores_shards_apart()) {
    Slot& shard = shards_.load(unit);
    lease(*transfer_, {&shard, &whole}, [&] {
      transfer_->copy(whole.address(first_element(unit)), shard.address(),
                      numel * element_bytes(plan_.precision));
    });
  }
  if (plan_.ranks > 1) {
    lease(communicator.stream(), {&whole},
          [&] { communicator.all_gather(whole.address(), numel, plan_.precision); });
  }
  whole_.save(unit);
}

void Parameters::attach_gradients(size_t unit, const at::Tensor& flat) {
  for (size_t i = 0; i < weights_[unit].size(); ++i) {
    if (specs_[unit].params[i].frozen) continue;
    Weight& weight = weights_[unit][i];
    weight.grad = view_of(flat, plan_.units[unit].offsets[i], weight.value.sizes());
    weight.accumulates = plan_.units[unit].accumulates;
  }
}

Parameters::ShardLocation Parameters::read_shard(size_t unit) {
  return stores_shards_apart() ? ShardLocation{shards_.load(unit), 0}
                               : ShardLocation{slot(unit), first_element(unit)};
}

void Parameters::replace_shard(size_t unit, const std::function<void(ShardLocation)>& write) {
  write(stores_shards_apart() ? ShardLocation{shards_.slot(unit), 0}
                              : ShardLocation{slot(unit), first_element(unit)});
  if (stores_shards_apart()) shards_.save(unit);
  whole_.drop(unit);
}

}  // namespace strain
