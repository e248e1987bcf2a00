#include "runtime/nccl/nccl_communicator.h"

#include <nccl.h>

#include <algorithm>

#include "runtime/cuda/cuda_stream.h"
#include "runtime/error.h"
#include "runtime/nccl/buffers.h"
#include "runtime/nccl/group.h"
#include "runtime/nccl/monitor.h"

namespace strain {
namespace {

constexpr const char* kAdvice = "A GPU or the network is stuck; NCCL_DEBUG=INFO shows what NCCL tries.";
constexpr Operation kAllGather{"all-gather", kAdvice};
constexpr Operation kReduceScatter{"reduce-scatter", kAdvice};
constexpr Operation kAllReduce{"all-reduce", kAdvice};
constexpr Operation kExchange{"exchange", kAdvice};
constexpr Operation kFinish{"NCCL shutdown", kAdvice, true};

ncclDataType_t nccl_type(DType dtype) {
  switch (dtype) {
    case DType::kFp16:
      return ncclFloat16;
    case DType::kBf16:
      return ncclBfloat16;
    case DType::kFp32:
      return ncclFloat32;
    case DType::kFp64:
      return ncclFloat64;
  }
  throw Error("NCCL has no type for {}.", name_of(dtype));
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Job& job, std::vector<int> nodes, int ordinal)
      : self_(job.self()),
        nodes_(std::move(nodes)),
        watchdog_(job.watchdog()),
        monitor_(watchdog_, ordinal),
        stream_(make_cuda_stream(ordinal)),
        world_(join_group(job, std::vector<int>(size()))) {
    monitor_.follow(world_.comm);
    // Messages inside a node get a communicator of their own. In one that spans nodes they would share one or
    // two channels, a small part of what NVLink can carry. In a single-node one without a limit on channels,
    // they would take gigabytes of buffers.
    if (size() > 2 && std::ranges::max(nodes_) + 1 < size()) {
      node_ = join_group(job, nodes_, kChannelsInsideNode);
      monitor_.follow(node_->comm);
    }
  }

  ~NcclCommunicator() override {
    monitor_.issuing(kFinish);
    const bool orderly =
        std::uncaught_exceptions() == 0 && cudaStreamSynchronize(stream_->handle()) == cudaSuccess;
    monitor_.stop();
    // The peers will see the abort as an NCCL error before this rank has printed why it failed.
    if (!orderly) watchdog_.expect_failure();
    if (orderly) {
      if (node_) ncclCommDestroy(node_->comm);
      ncclCommDestroy(world_.comm);
      return;
    }
    // An abort waits for its communicator's kernels, which may be queued behind the other's.
    ncclGroupStart();
    if (node_) ncclCommAbort(node_->comm);
    ncclCommAbort(world_.comm);
    ncclGroupEnd();
  }

  int rank() const override { return self_.rank; }
  int size() const override { return self_.size; }
  const char* backend() const override { return "nccl"; }
  Stream& stream() override { return *stream_; }
  const std::vector<int>& nodes() const override { return nodes_; }

  void all_gather(void* whole, int64_t shard_numel, DType dtype) override {
    const std::byte* mine = static_cast<std::byte*>(whole) + rank() * shard_numel * element_bytes(dtype);
    issue(kAllGather, [&] {
      return ncclAllGather(mine, whole, shard_numel, nccl_type(dtype), world_.comm, stream_->handle());
    });
  }

  void reduce_scatter(const void* whole, void* shard, int64_t shard_numel, DType dtype,
                      Reduction reduction) override {
    issue(kReduceScatter, [&] {
      return ncclReduceScatter(whole, shard, shard_numel, nccl_type(dtype),
                               reduction == Reduction::kMean ? ncclAvg : ncclSum, world_.comm,
                               stream_->handle());
    });
  }

  void all_reduce(void* data, int64_t numel, DType dtype) override {
    issue(kAllReduce, [&] {
      return ncclAllReduce(data, data, numel, nccl_type(dtype), ncclSum, world_.comm, stream_->handle());
    });
  }

  // Every rank moves the messages inside its node first, so no two ranks wait for each other.
  void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    issue(kExchange, [&] {
      const ncclResult_t status = node_ ? exchange_in(*node_, sends, receives) : ncclSuccess;
      return status == ncclSuccess ? exchange_in(world_, sends, receives) : status;
    });
  }

 private:
  const NcclGroup& group_for(int peer) const {
    return node_ && nodes_[peer] == nodes_[rank()] ? *node_ : world_;
  }

  ncclResult_t exchange_in(const NcclGroup& group, std::span<const Message> sends,
                           std::span<const Message> receives) {
    ncclResult_t status = ncclGroupStart();
    const auto add = [&](std::span<const Message> messages, auto call) {
      for (const auto& [peer, data, bytes] : messages) {
        if (status == ncclSuccess && &group_for(peer) == &group)
          status = call(data, bytes, ncclUint8, group.rank_in_group(peer), group.comm, stream_->handle());
      }
    };
    add(sends, ncclSend);
    add(receives, ncclRecv);
    const ncclResult_t launched = ncclGroupEnd();
    return status == ncclSuccess ? launched : status;
  }

  template <class Call>
  void issue(const Operation& operation, const Call& call) {
    monitor_.issuing(operation);
    if (const ncclResult_t status = call(); status != ncclSuccess)
      check_nccl(watchdog_, status, fmt::format("start {}", operation.name));
    monitor_.issued(stream_->record());
  }

  Identity self_;
  std::vector<int> nodes_;
  Watchdog& watchdog_;
  NcclMonitor monitor_;  // destroyed last, so that its timeout covers the other destructors
  std::unique_ptr<CudaStream> stream_;
  NcclGroup world_;
  std::optional<NcclGroup> node_;  // for messages between the ranks of this node
};

}  // namespace

std::unique_ptr<Communicator> connect_nccl(Job& job, std::vector<int> nodes, int cuda_ordinal) {
  return std::make_unique<NcclCommunicator>(job, std::move(nodes), cuda_ordinal);
}

}  // namespace strain
