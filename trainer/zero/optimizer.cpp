#include "trainer/zero/optimizer.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "trainer/kernels/switches.h"

namespace strain {
namespace {

std::unique_ptr<ShardMath> math_for(const Plan& plan, Device& device) {
  const std::optional<int> ordinal = device.cuda_ordinal();
  if (ordinal && plan.offload) return host_shard_math();
  if (!is_fused(Kernel::kOptimizer)) return plain_shard_math(device);
  return ordinal ? cuda_shard_math(*ordinal) : host_shard_math();
}

}  // namespace

Optimizer::Optimizer(const Plan& plan, const Settings& settings, Device& device, const RankGroups& groups,
                     Parameters& parameters)
    : plan_(plan),
      device_(device),
      groups_(groups),
      parameters_(parameters),
      reducer_(plan_reduction(plan, settings, device.is_gpu()), device, groups.shards),
      math_(math_for(plan, device)),
      transfer_(device.make_stream()),
      state_(plan.state, device),
      reduced_(plan.reduced, device),
      transit_(plan.transit, device),
      squared_norms_(device, plan.offload ? Memory::kPinned : Memory::kDevice, std::ssize(plan.units),
                     DType::kFp64),
      updated_(plan.units.size()),
      finished_(plan.units.size()) {
  if (groups.replicas != nullptr)
    replica_reducer_.emplace(plan_replica_reduction(plan, settings, device.is_gpu()), device,
                             *groups.replicas);
  for (size_t unit = 0; unit < plan.units.size(); ++unit) {
    const int64_t numel = plan.units[unit].shard_numel;
    if (is_frozen(unit)) {
      lease_here(device.compute(), {&squared_norms_},
                 [&] { squared_norms_.tensor().select(0, static_cast<int64_t>(unit)).zero_(); });
      continue;
    }
    const ShardLocation location = parameters.flat().read_shard(unit);
    Slot& state = state_.slot(unit);
    lease_here(device.compute(), {&state, &location.slot}, [&] {
      state.tensor().slice(0, 0, numel).copy_(location.slot.tensor().narrow(0, location.first, numel));
      state.tensor().slice(0, numel, plan.state.numel[unit]).zero_();
    });
    state_.save(unit);
  }
}

void Optimizer::receive(size_t unit, Slot& wire, bool first, bool last) {
  Slot& gradient = plan_.sum_shards && !first ? reduced_.load(unit) : reduced_.slot(unit);
  const bool over_replicas = last && replica_reducer_, has_earlier = plan_.sum_shards && !first;
  reduce(unit, wire, plan_.sum_shards ? transit_.slot(unit) : gradient, over_replicas && !has_earlier);
  if (plan_.sum_shards) add_arrived(unit, gradient, /*restart=*/first);
  if (over_replicas && has_earlier) reduce_sum_over_replicas(unit, wire, gradient);
  if (last) {
    lease(math_->stream(), {&gradient, &squared_norms_}, [&] {
      math_->squared_norm(gradient.address(first_of_slice(unit)), plan_.reduced.dtype,
                          plan_.units[unit].slice_numel,
                          static_cast<double*>(squared_norms_.address()) + unit);
    });
  }
  reduced_.save(unit);
}

// A collective can only write to device memory, so with offload the result is copied to the host afterwards.
void Optimizer::reduce(size_t unit, Slot& wire, Slot& to, bool over_replicas) {
  const int64_t numel = plan_.units[unit].shard_numel;
  const bool stays_on_wire = plan_.offload || over_replicas;
  reducer_.reduce(wire, numel, stays_on_wire ? nullptr : &to);
  if (over_replicas) replica_reducer_->all_reduce(wire, first_element(unit), numel);
  if (stays_on_wire) copy_from_wire(unit, wire, to);
}

// The fp32 sum over the micro-batches travels in the precision of compute, as a single gradient would.
void Optimizer::reduce_sum_over_replicas(size_t unit, Slot& wire, Slot& sum) {
  const int64_t numel = plan_.units[unit].shard_numel;
  Slot& transit = transit_.slot(unit);
  lease(math_->stream(), {&sum, &transit}, [&] {
    convert_rows({1, numel, sum.address(), DType::kFp32, numel, transit.address(), plan_.precision},
                 math_->stream());
  });
  lease(*transfer_, {&transit, &wire}, [&] {
    transfer_->copy(wire.address(first_element(unit)), transit.address(),
                    numel * element_bytes(plan_.precision));
  });
  replica_reducer_->all_reduce(wire, first_element(unit), numel);
  copy_from_wire(unit, wire, transit);
  add_arrived(unit, sum, /*restart=*/true);
}

void Optimizer::add_arrived(size_t unit, Slot& sum, bool restart) {
  Slot& arrived = transit_.slot(unit);
  lease(math_->stream(), {&arrived, &sum}, [&] {
    math_->accumulate(static_cast<float*>(sum.address()), arrived.address(), plan_.precision,
                      plan_.units[unit].shard_numel, restart);
  });
}

void Optimizer::copy_from_wire(size_t unit, Slot& wire, Slot& to) {
  const int64_t bytes = plan_.units[unit].shard_numel * element_bytes(plan_.precision);
  lease(*transfer_, {&wire, &to},
        [&] { transfer_->copy(to.address(), wire.address(first_element(unit)), bytes); });
}

void Optimizer::begin_update(const AdamStep& decayed, const AdamStep& undecayed) {
  decayed_ = decayed;
  undecayed_ = undecayed;
  updated_ = finished_ = 0;
  update_ahead_of(0);
}

void Optimizer::finish_through(size_t unit) {
  for (; finished_ <= unit; ++finished_) {
    update_ahead_of(finished_);
    if (plan_.deliver && !is_frozen(finished_))
      parameters_.flat().replace_shard(finished_,
                                       [&](ShardLocation location) { deliver(finished_, location); });
  }
}

void Optimizer::update_ahead_of(size_t unit) {
  for (; updated_ < plan_.units.size() && updated_ <= unit + kUpdatesAhead; ++updated_) {
    if (is_frozen(updated_)) continue;
    if (plan_.deliver) {
      update(updated_, {transit_.slot(updated_), 0});
    } else {
      parameters_.flat().replace_shard(updated_, [&](ShardLocation location) { update(updated_, location); });
    }
  }
}

void Optimizer::update(size_t unit, ShardLocation out) {
  const int64_t numel = plan_.units[unit].shard_numel;
  Slot& state = state_.load(unit);
  Slot& gradient = reduced_.load(unit);
  const auto update_range = [&](const AdamStep& step, int64_t begin, int64_t end) {
    if (begin == end) return;
    auto* master = static_cast<float*>(state.address(begin));
    math_->adam(step, {.numel = end - begin,
                       .master = master,
                       .mean = master + numel,
                       .variance = master + 2 * numel,
                       .gradient = gradient.address(begin),
                       .gradient_dtype = plan_.reduced.dtype,
                       .weights_out = out.slot.address(out.first + begin),
                       .weights_dtype = plan_.precision});
  };
  const int64_t border = std::clamp<int64_t>(plan_.units[unit].decayed_numel - first_element(unit), 0, numel);
  lease(math_->stream(), {&state, &gradient, &out.slot}, [&] {
    update_range(decayed_, 0, border);
    update_range(undecayed_, border, numel);
  });
  state_.save(unit);
}

void Optimizer::deliver(size_t unit, ShardLocation location) {
  Slot& updated = transit_.slot(unit);
  const int64_t bytes = plan_.units[unit].shard_numel * element_bytes(plan_.precision);
  lease(*transfer_, {&updated, &location.slot},
        [&] { transfer_->copy(location.slot.address(location.first), updated.address(), bytes); });
}

at::Tensor Optimizer::gather(size_t unit, State state) {
  if (is_frozen(unit)) return at::empty({0});
  finish_through(unit);
  const int64_t numel = plan_.units[unit].shard_numel;
  Slot& source = state_.load(unit);
  const int64_t shards = plan_.shards();
  const int64_t most = std::min(numel, kGatherPieceBytes / element_bytes(DType::kFp32) / shards);
  Slot piece(device_, Memory::kDevice, shards * most, DType::kFp32);
  const at::Tensor on_host = at::empty({shards, numel});
  for (int64_t first = 0; first < numel; first += most) {
    const int64_t count = std::min(most, numel - first);
    const at::Tensor by_shard = piece.tensor().narrow(0, 0, shards * count).view({shards, count});
    lease(device_.compute(), {&source, &piece}, [&] {
      by_shard[groups_.shards.rank()].copy_(
          source.tensor().narrow(0, static_cast<int64_t>(state) * numel + first, count));
    });
    lease(groups_.shards.stream(), {&piece},
          [&] { groups_.shards.all_gather(piece.address(), count, DType::kFp32); });
    lease(device_.compute(), {&piece}, [&] { on_host.narrow(1, first, count).copy_(by_shard); });
  }
  return on_host.flatten();
}

// The copy is queued behind all the updates on their stream, so that the next forward pass does not wait for
// it.
void Optimizer::copy_slice(size_t unit, State state, Slot& to) {
  finish_through(plan_.units.size() - 1);
  const int64_t numel = plan_.units[unit].shard_numel;
  Slot& source = state_.load(unit);
  lease(math_->stream(), {&source, &to}, [&] {
    math_->stream().copy(to.address(),
                         source.address(static_cast<int64_t>(state) * numel + first_of_slice(unit)),
                         plan_.units[unit].slice_numel * element_bytes(DType::kFp32));
  });
}

void Optimizer::restore(size_t unit, std::span<const PlacedTensor> tensors, const StateSources& sources) {
  if (is_frozen(unit)) return;
  const int64_t numel = plan_.units[unit].shard_numel;
  Slot& slot = state_.slot(unit);
  lease_here(device_.compute(), {&slot}, [&] {
    for (const State state : kStates) {
      load_shard(slot.tensor().narrow(0, static_cast<int64_t>(state) * numel, numel), first_element(unit),
                 tensors, sources[index_of(state)]);
    }
  });
  state_.save(unit);
}

}  // namespace strain
