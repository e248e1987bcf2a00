#include "trainer/zero/reducer.h"

#include <algorithm>

#include "runtime/host/host_stream.h"
#include "trainer/zero/reduction_math.h"

namespace strain {
namespace {

void* element_at(void* start, int64_t element, DType dtype) {
  return static_cast<std::byte*>(start) + element * element_bytes(dtype);
}

void convert_rows_on_host(const RowConversion& conversion) {
  with_type(conversion.from_dtype, [&]<class From>(From) {
    with_type(conversion.to_dtype, [&]<class To>(To) {
      for (int64_t first = 0; first < conversion.rows * conversion.width; first += kPackNumel)
        convert_rows_at<From, To>(conversion, first);
    });
  });
}

}  // namespace

void convert_rows(const RowConversion& conversion, Stream& stream) {
  auto* on_host = dynamic_cast<HostStream*>(&stream);
  if (on_host == nullptr) return convert_rows_on_gpu(conversion, stream);
  on_host->run([conversion] { convert_rows_on_host(conversion); });
}

Reducer::Reducer(const ReductionPlan& plan, Device& device, Communicator& communicator)
    : plan_(plan), communicator_(communicator) {
  if (plan.staging_numel > 0) staging_.emplace(device, Memory::kDevice, plan.staging_numel, plan.wire);
  if (plan.scratch_numel == 0) return;
  scratch_.emplace(device, Memory::kDevice, plan.scratch_numel, plan.wire);
  schedule_.emplace(communicator.nodes(), communicator.rank());
}

void Reducer::reduce(Slot& whole, int64_t shard_numel, Slot* shard) {
  void* result = shard != nullptr ? shard->address() : whole.address(communicator_.rank() * shard_numel);
  issue(whole, shard, whole.address(), result, shard_numel);
}

void Reducer::all_reduce(Slot& slot, int64_t first, int64_t numel) {
  const int64_t each = numel / communicator_.size();
  issue(slot, nullptr, slot.address(first), slot.address(first + communicator_.rank() * each), each);
  lease(communicator_.stream(), {&slot},
        [&] { communicator_.all_gather(slot.address(first), each, plan_.dtype); });
}

void Reducer::issue(Slot& slot, Slot* shard, void* whole, void* result, int64_t shard_numel) {
  lease(communicator_.stream(),
        {&slot, shard, staging_ ? &*staging_ : nullptr, scratch_ ? &*scratch_ : nullptr}, [&] {
          staging_ ? reduce_through_staging(whole, result, shard_numel)
                   : reduce_on_wire(whole, result, shard_numel);
        });
}

// Each iteration converts and reduces the same part of every shard.
void Reducer::reduce_through_staging(void* whole, void* shard, int64_t shard_numel) {
  const int ranks = communicator_.size();
  const int64_t widest = plan_.staging_numel / ranks / kReductionAlignmentNumel * kReductionAlignmentNumel;
  for (int64_t first = 0; first < shard_numel; first += widest) {
    const int64_t width = std::min(widest, shard_numel - first);
    void* reduced = staging_->address(communicator_.rank() * width);
    convert_rows({ranks, width, element_at(whole, first, plan_.dtype), plan_.dtype, shard_numel,
                  staging_->address(), plan_.wire},
                 communicator_.stream());
    reduce_on_wire(staging_->address(), reduced, width);
    convert_rows({1, width, reduced, plan_.wire, width, element_at(shard, first, plan_.dtype), plan_.dtype},
                 communicator_.stream());
  }
}

void Reducer::reduce_on_wire(void* whole, void* shard, int64_t shard_numel) {
  const DType wire = plan_.wire;
  if (!schedule_) return communicator_.reduce_scatter(whole, shard, shard_numel, wire, plan_.reduction);

  const auto messages_of = [&](const std::vector<ReductionRound::Piece>& pieces) {
    std::vector<Communicator::Message> messages;
    messages.reserve(pieces.size());
    for (const auto& [peer, first, numel, in_scratch] : pieces) {
      messages.push_back({peer, element_at(in_scratch ? scratch_->address() : whole, first, wire),
                          numel * element_bytes(wire)});
    }
    return messages;
  };
  for (const ReductionRound& round : schedule_->rounds(shard_numel, plan_.scratch_numel, plan_.reduction)) {
    communicator_.exchange(messages_of(round.sends), messages_of(round.receives));
    if (round.numel == 0) continue;
    void* own = element_at(whole, round.first, wire);
    void* out = round.is_final ? element_at(shard, round.first % shard_numel, wire) : own;
    sum_terms_on_gpu({wire, round.numel, own, scratch_->address(), round.other_count, round.other_stride,
                      round.factor, out},
                     communicator_.stream());
  }
}

}  // namespace strain
