#include "trainer/zero/optimizer.h"

#include <algorithm>

namespace strain {
namespace {

constexpr auto kMaster = static_cast<int64_t>(State::kMaster);
constexpr auto kMean = static_cast<int64_t>(State::kMean);
constexpr auto kVariance = static_cast<int64_t>(State::kVariance);
constexpr int64_t kSum = kVariance + 1;

std::unique_ptr<ShardMath> math_for(const Plan& plan, const Device& device) {
  const std::optional<int> ordinal = device.cuda_ordinal();
  return ordinal && !plan.offload ? cuda_shard_math(*ordinal) : host_shard_math();
}

Memory shared_memory(const Plan& plan) { return plan.offload ? Memory::kPinned : Memory::kDevice; }

}  // namespace

Optimizer::Optimizer(const Plan& plan, Device& device, Communicator& communicator, Parameters& parameters)
    : plan_(plan),
      device_(device),
      communicator_(communicator),
      parameters_(parameters),
      math_(math_for(plan, device)),
      transfer_(device.make_stream()),
      squared_norms_(device, shared_memory(plan), std::ssize(plan.units), DType::kFp64) {
  for (size_t unit = 0; unit < plan.units.size(); ++unit) {
    const int64_t numel = plan.units[unit].shard_numel;
    const int64_t arrays = plan.sum_shards ? kSum + 1 : kSum;
    shards_.push_back(
        {Slot(device, plan.offload ? Memory::kHost : Memory::kDevice, arrays * numel, DType::kFp32),
         Slot(device, shared_memory(plan), numel, plan.precision)});
    Slot& state = shards_.back().state;
    lease(device.compute(), {&state, &parameters.slot(unit)}, [&] {
      state.tensor()
          .slice(0, 0, numel)
          .copy_(parameters.slot(unit).tensor().narrow(0, first_element(unit), numel));
      state.tensor().slice(0, numel).zero_();
    });
  }
}

void Optimizer::receive(size_t unit, Slot& wire, bool first, bool last) {
  const int64_t numel = plan_.units[unit].shard_numel;
  Slot& mailbox = shards_[unit].mailbox;
  // Collectives only reach the device's memory.
  Slot& landing = plan_.offload ? wire : mailbox;
  void* reduced = plan_.offload ? wire.address(first_element(unit)) : mailbox.address();
  lease(communicator_.stream(), {&wire, &landing},
        [&] { communicator_.reduce_scatter(wire.address(), reduced, numel, plan_.precision); });
  if (plan_.offload) {
    lease(*transfer_, {&wire, &mailbox},
          [&] { transfer_->copy(mailbox.address(), reduced, mailbox.bytes()); });
  }

  lease(math_->stream(), {&mailbox, &shards_[unit].state, &squared_norms_}, [&] {
    if (plan_.sum_shards)
      math_->accumulate(array(unit, kSum), mailbox.address(), plan_.precision, numel, first);
    if (!last) return;
    auto* result = static_cast<double*>(squared_norms_.address()) + unit;
    plan_.sum_shards ? math_->squared_norm(array(unit, kSum), DType::kFp32, numel, result)
                     : math_->squared_norm(mailbox.address(), plan_.precision, numel, result);
  });
}

void Optimizer::update(const AdamStep& decayed, const AdamStep& undecayed) {
  for (size_t unit = 0; unit < shards_.size(); ++unit) {
    const int64_t numel = plan_.units[unit].shard_numel;
    const int64_t border =
        std::clamp<int64_t>(plan_.units[unit].decayed_numel - first_element(unit), 0, numel);
    Slot* weights = plan_.offload ? nullptr : &parameters_.slot(unit);
    lease(math_->stream(), {&shards_[unit].state, &shards_[unit].mailbox, weights}, [&] {
      update_range(unit, decayed, 0, border);
      update_range(unit, undecayed, border, numel);
    });
  }
}

void Optimizer::update_range(size_t unit, const AdamStep& step, int64_t begin, int64_t end) {
  if (begin == end) return;
  void* mail = shards_[unit].mailbox.address(begin);
  math_->adam(step, {.numel = end - begin,
                     .master = array(unit, kMaster) + begin,
                     .mean = array(unit, kMean) + begin,
                     .variance = array(unit, kVariance) + begin,
                     .gradient = plan_.sum_shards ? array(unit, kSum) + begin : mail,
                     .gradient_dtype = plan_.sum_shards ? DType::kFp32 : plan_.precision,
                     .weights_out =
                         plan_.offload ? mail : parameters_.slot(unit).address(first_element(unit) + begin),
                     .weights_dtype = plan_.precision});
}

bool Optimizer::can_deliver(size_t unit) const {
  return !plan_.offload || shards_[unit].mailbox.last_use().passed();
}

void Optimizer::deliver(size_t unit) {
  if (!plan_.offload) return;
  Slot& mailbox = shards_[unit].mailbox;
  Slot& weights = parameters_.slot(unit);
  lease(*transfer_, {&mailbox, &weights},
        [&] { transfer_->copy(weights.address(first_element(unit)), mailbox.address(), mailbox.bytes()); });
}

at::Tensor Optimizer::gather(size_t unit, State state) {
  const int64_t numel = plan_.units[unit].shard_numel;
  Slot& source = shards_[unit].state;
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

float* Optimizer::array(size_t unit, int64_t index) const {
  return static_cast<float*>(shards_[unit].state.address(index * plan_.units[unit].shard_numel));
}

}  // namespace strain
