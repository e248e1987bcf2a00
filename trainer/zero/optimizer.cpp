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

Optimizer::Optimizer(const Plan& plan, const Settings& settings, Device& device, Communicator& communicator,
                     Parameters& parameters)
    : plan_(plan),
      device_(device),
      communicator_(communicator),
      parameters_(parameters),
      reducer_(plan_reduction(plan, settings, device.is_gpu()), device, communicator),
      math_(math_for(plan, device)),
      transfer_(device.make_stream()),
      state_(plan.state, device),
      reduced_(plan.reduced, device),
      transit_(plan.transit, device),
      squared_norms_(device, plan.offload ? Memory::kPinned : Memory::kDevice, std::ssize(plan.units),
                     DType::kFp64),
      updated_(plan.units.size()),
      finished_(plan.units.size()) {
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
  const int64_t numel = plan_.units[unit].shard_numel;
  Slot& gradient = plan_.sum_shards && !first ? reduced_.load(unit) : reduced_.slot(unit);
  Slot& arrived = plan_.sum_shards ? transit_.slot(unit) : gradient;
  reduce(unit, wire, arrived);
  lease(math_->stream(), {&arrived, &gradient, &squared_norms_}, [&] {
    if (plan_.sum_shards) {
      math_->accumulate(static_cast<float*>(gradient.address()), arrived.address(), plan_.precision, numel,
                        first);
    }
    if (last) {
      math_->squared_norm(gradient.address(), plan_.reduced.dtype, numel,
                          static_cast<double*>(squared_norms_.address()) + unit);
    }
  });
  reduced_.save(unit);
}

void Optimizer::reduce(size_t unit, Slot& wire, Slot& to) {
  const int64_t numel = plan_.units[unit].shard_numel;
  // A collective can only write to device memory, so with offload the result is copied to the host
  // afterwards.
  reducer_.reduce(wire, numel, plan_.offload ? nullptr : &to);
  if (!plan_.offload) return;
  lease(*transfer_, {&wire, &to}, [&] {
    transfer_->copy(to.address(), wire.address(first_element(unit)), numel * element_bytes(plan_.precision));
  });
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
  Slot whole(device_, Memory::kDevice, plan_.units[unit].numel, DType::kFp32);
  lease(device_.compute(), {&source, &whole}, [&] {
    const at::Tensor mine = source.tensor().narrow(0, static_cast<int64_t>(state) * numel, numel);
    whole.tensor().narrow(0, first_element(unit), numel).copy_(mine);
  });
  lease(communicator_.stream(), {&whole},
        [&] { communicator_.all_gather(whole.address(), numel, DType::kFp32); });
  at::Tensor on_host;
  lease(device_.compute(), {&whole}, [&] { on_host = whole.tensor().cpu(); });
  return on_host;
}

// The copy is queued behind all the updates on their stream, so that the next forward pass does not wait for
// it.
void Optimizer::copy_shard(size_t unit, State state, Slot& to) {
  finish_through(plan_.units.size() - 1);
  const int64_t numel = plan_.units[unit].shard_numel;
  Slot& source = state_.load(unit);
  lease(math_->stream(), {&source, &to}, [&] {
    math_->stream().copy(to.address(), source.address(static_cast<int64_t>(state) * numel),
                         numel * element_bytes(DType::kFp32));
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
