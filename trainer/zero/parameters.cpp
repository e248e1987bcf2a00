#include "trainer/zero/parameters.h"

#include <ATen/ops/from_blob.h>
#include <c10/util/accumulate.h>

#include <algorithm>

#include "trainer/zero/frozen.h"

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

}  // namespace

Weight padded_weight(const ParamSpec& param, Padding padding) {
  if (param.is_expert_matrix()) return {};
  return {.rows = lengths_of(param.tensors, 0, padding),
          .columns = lengths_of(std::span(param.tensors).first(1), 1, padding)};
}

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
      compute_(device.compute()),
      transfer_(device.make_stream()),
      flat_(plan.weights, plan.weight_shards, plan.shards(), shard, device),
      frozen_(plan.frozen, plan.frozen_shards, plan.shards(), shard, device),
      weights_(specs.size()) {
  load(source);
  load_frozen(source);
  for (size_t unit = 0; unit < specs.size(); ++unit) {
    for (size_t i = 0; i < specs[unit].params.size(); ++i) weights_[unit].push_back(weight_of(unit, i));
  }
}

void Parameters::load(const WeightSource& source) {
  for (size_t unit = 0; unit < specs_.size(); ++unit) {
    if (!flat_.has(unit)) continue;
    flat_.fill_shard(unit, compute_, [&](const at::Tensor& shard, int64_t first) {
      load_shard(shard, first, place_tensors(specs_[unit], plan_.units[unit]), source);
    });
  }
}

void Parameters::load_frozen(const WeightSource& source) {
  for (size_t unit = 0; unit < specs_.size(); ++unit) {
    if (!frozen_.has(unit)) continue;
    frozen_.fill_shard(unit, compute_, [&](const at::Tensor& shard, int64_t first) {
      load_frozen_shard(shard.view(at::kByte), first * shard.element_size(), specs_[unit], plan_.units[unit],
                        plan_.precision, source);
    });
  }
}

Weight Parameters::weight_of(size_t unit, size_t index) {
  const ParamSpec& param = specs_[unit].params[index];
  const UnitPlan& placed = plan_.units[unit];
  if (param.frozen) {
    const at::Tensor bytes = frozen_.slot(unit).tensor().view(at::kByte).narrow(
        0, placed.frozen.offset_bytes[index], frozen_bytes(param, plan_.precision, placed.padding));
    return frozen_weight(param, bytes, plan_.precision, placed.padding);
  }
  Weight weight = padded_weight(param, placed.padding);
  weight.value =
      view_of(flat_.slot(unit).tensor(), placed.offsets[index], padded_shape(param, placed.padding));
  return weight;
}

// The frozen buffer goes first, because it does not have to wait for the optimizer.
void Parameters::gather(size_t unit, Communicator& communicator) {
  frozen_.gather(unit, *transfer_, communicator);
  flat_.gather(unit, *transfer_, communicator);
}

void Parameters::attach_gradients(size_t unit, const at::Tensor& flat) {
  for (size_t i = 0; i < weights_[unit].size(); ++i) {
    if (!specs_[unit].params[i].trains()) continue;
    Weight& weight = weights_[unit][i];
    weight.grad = view_of(flat, plan_.units[unit].offsets[i], weight.value.sizes());
    weight.accumulates = plan_.units[unit].accumulates;
  }
}

std::vector<std::string> Parameters::fallbacks() const {
  std::vector<std::string> all = flat_.fallbacks();
  for (std::string& more : frozen_.fallbacks()) all.push_back(std::move(more));
  return all;
}

}  // namespace strain
