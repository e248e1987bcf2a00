// The dry run's network contacts no peer, and has eight ranks on each node. With DRY_CUDA_NCCL_ERROR set, a
// communicator reports a lost peer when asked for its state.
#include "tests/gpu/stand_in/network.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "tests/gpu/stand_in/dry/read_back.h"

namespace stand_in {
namespace {

constexpr int kRanksPerNode = 8;

class DryNetwork final : public Network {
 public:
  int node_of(int rank) const override { return rank / kRanksPerNode; }

  void issue(const std::vector<Operation>& operations, cudaStream_t) override {
    const Operation& first = operations.front();
    if (first.kind == Operation::kAllReduce && first.type == ncclFloat64)
      script_sums(first.to, first.bytes());
  }

  std::optional<NcclFailure> failure() override {
    if (std::getenv("DRY_CUDA_NCCL_ERROR") == nullptr) return std::nullopt;
    return NcclFailure{ncclRemoteError, "A peer has gone."};
  }

  void abort() override {}
};

}  // namespace

// Every byte differs, and one is zero, so an id that was cut or padded on its way is refused.
ncclUniqueId new_network_id() {
  ncclUniqueId id;
  std::iota(std::begin(id.internal), std::end(id.internal), -5);
  return id;
}

std::shared_ptr<Network> join_network(const ncclUniqueId& id, int, int) {
  // Under the stand-in for PMIx, no rank 0 is there to send an id.
  if (std::getenv("DRY_PMIX_SIZE") == nullptr && !std::ranges::equal(id.internal, new_network_id().internal))
    throw NcclFailure{ncclInvalidArgument, "The id is not the one that ncclGetUniqueId gave."};
  return std::make_shared<DryNetwork>();
}

}  // namespace stand_in
