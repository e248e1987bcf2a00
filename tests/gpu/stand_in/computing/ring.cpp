#include "tests/gpu/stand_in/computing/ring.h"

#include <algorithm>
#include <numeric>

#include "runtime/float16.h"

namespace stand_in {
namespace {

using Bytes = std::span<std::byte>;
using strain::narrow;
using strain::widen;

double widen(double value) { return value; }
void narrow(double value, double& out) { out = value; }

// Calls `function` with the bytes as an array of their floating-point type.
template <class Function>
void as_numbers(Bytes bytes, ncclDataType_t type, const Function& function) {
  const auto as = [&]<class T>(T) {
    function(std::span(reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)));
  };
  if (type == ncclBfloat16) return as(strain::Bf16{});
  if (type == ncclFloat16) return as(strain::Fp16{});
  type == ncclFloat32 ? as(float{}) : as(double{});
}

// Runs one collective on a copy of the whole buffer, which has a shard for each rank.
class Ring {
 public:
  Ring(const Links& links, const Operation& collective)
      : links_(links), collective_(collective), ranks_(links.ranks()), order_(ranks_) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](int rank) { return links.node_of(rank); });
    std::ranges::rotate(order_, std::ranges::find(order_, links.rank()));
    const bool sharded =
        collective.kind == Operation::kAllGather || collective.kind == Operation::kReduceScatter;
    whole_.resize(collective.bytes() * (sharded ? ranks_ : 1));
    Operation shard = collective;
    if (!sharded) shard.count = (collective.count + ranks_ - 1) / ranks_;
    shard_bytes_ = shard.bytes();
  }

  Bytes whole() { return whole_; }

  // Returns the shard of the rank that is `places` before this one in the ring. The last shards may be short
  // or empty.
  Bytes shard_behind(int places) {
    const size_t first = std::min(behind(places) * shard_bytes_, whole_.size());
    return whole().subspan(first, std::min(shard_bytes_, whole_.size() - first));
  }

  // A shard's sum starts at the rank after its owner, and goes round until it reaches the owner.
  void reduce_scatter() {
    if (collective_.reduction == ncclAvg) divide_by_ranks();
    std::vector<std::byte> inbox(shard_bytes_);
    for (int hop = 1; hop < ranks_; ++hop) {
      const Bytes sum = shard_behind(hop + 1);
      pass_on(shard_behind(hop), Bytes(inbox).first(sum.size()));
      as_numbers(sum, collective_.type, [&]<class T>(std::span<T> numbers) {
        const auto* arrived = reinterpret_cast<const T*>(inbox.data());
        for (T& number : numbers) narrow(widen(number) + widen(*arrived++), number);
      });
    }
  }

  void all_gather() {
    for (int hop = 1; hop < ranks_; ++hop) pass_on(shard_behind(hop - 1), shard_behind(hop));
  }

  void broadcast() {
    pass_on({}, {});  // Ranks that disagree on the root find out here, before they wait for each other.
    const Transfer in{behind(1), whole_, collective_.name()}, out{next(), whole_, collective_.name()};
    if (links_.rank() != collective_.peer) links_.move({}, {&in, 1});
    if (next() != collective_.peer) links_.move({&out, 1}, {});
  }

 private:
  int behind(int places) const { return order_[(ranks_ - places % ranks_) % ranks_]; }
  int next() const { return behind(ranks_ - 1); }

  void pass_on(Bytes sent, Bytes received) {
    const Transfer out{next(), sent, collective_.name()}, in{behind(1), received, collective_.name()};
    links_.move({&out, 1}, {&in, 1});
  }

  // For a mean, NCCL multiplies each rank's own numbers first, by a factor of their type.
  void divide_by_ranks() {
    as_numbers(whole_, collective_.type, [&]<class T>(std::span<T> numbers) {
      T factor{};
      narrow(decltype(widen(factor)){1} / static_cast<float>(ranks_), factor);
      for (T& number : numbers) narrow(widen(number) * widen(factor), number);
    });
  }

  const Links& links_;
  const Operation& collective_;
  int ranks_;
  std::vector<int> order_;  // the ranks in ring order, starting with this one
  std::vector<std::byte> whole_;
  size_t shard_bytes_;
};

}  // namespace

bool ring_can_run(const Operation& collective) {
  if (collective.kind != Operation::kAllReduce && collective.kind != Operation::kReduceScatter) return true;
  return (collective.reduction == ncclSum || collective.reduction == ncclAvg) &&
         collective.type >= ncclFloat16 && collective.type <= ncclBfloat16;
}

void run_on_ring(const Links& links, const Operation& collective) {
  Ring ring(links, collective);
  const Operation::Kind kind = collective.kind;
  const Bytes input = kind == Operation::kAllGather ? ring.shard_behind(0) : ring.whole();
  const Bytes output = kind == Operation::kReduceScatter ? ring.shard_behind(0) : ring.whole();
  if (kind != Operation::kBroadcast || links.rank() == collective.peer)
    std::copy_n(static_cast<const std::byte*>(collective.from), input.size(), input.begin());
  if (kind == Operation::kAllReduce || kind == Operation::kReduceScatter) ring.reduce_scatter();
  if (kind == Operation::kAllReduce || kind == Operation::kAllGather) ring.all_gather();
  if (kind == Operation::kBroadcast) ring.broadcast();
  std::ranges::copy(output, static_cast<std::byte*>(collective.to));
}

}  // namespace stand_in
