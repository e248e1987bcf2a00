#include "runtime/nccl/nccl_communicator.h"

#include <nccl.h>

#include <algorithm>
#include <deque>

#include "runtime/cuda/cuda_stream.h"
#include "runtime/error.h"
#include "runtime/members.h"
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

// What the communicators of all groups share. Their work goes on one stream, so that NCCL's kernels start in
// the same order on every rank, and none waits for a GPU that is stuck behind another.
class NcclConnection {
 public:
  using Message = Communicator::Message;

  NcclConnection(Job& job, std::vector<int> nodes, int ordinal)
      : job_(job),
        nodes_(std::move(nodes)),
        watchdog_(job.watchdog()),
        monitor_(watchdog_, ordinal),
        stream_(make_cuda_stream(ordinal)),
        world_(join(std::vector<int>(nodes_.size()))) {
    // Messages inside a node get a communicator of their own. In one that spans nodes they would share one or
    // two channels, a small part of what NVLink can carry. In a single-node one without a limit on channels,
    // they would take gigabytes of buffers.
    if (nodes_.size() > 2 && std::ranges::max(nodes_) + 1 < std::ssize(nodes_))
      node_ = &join(nodes_, kChannelsInsideNode);
  }

  ~NcclConnection() {
    monitor_.issuing(kFinish);
    const bool orderly =
        std::uncaught_exceptions() == 0 && cudaStreamSynchronize(stream_->handle()) == cudaSuccess;
    monitor_.stop();
    // The peers will see the abort as an NCCL error before this rank has printed why it failed.
    if (!orderly) watchdog_.expect_failure();
    if (orderly) {
      for (const NcclGroup& group : joined_) ncclCommDestroy(group.comm);
      return;
    }
    // An abort waits for its communicator's kernels, which may be queued behind another's.
    ncclGroupStart();
    for (const NcclGroup& group : joined_) ncclCommAbort(group.comm);
    ncclGroupEnd();
  }

  const NcclGroup& world() const { return world_; }
  CudaStream& stream() { return *stream_; }
  Members members(std::span<const int> groups) const { return {groups, nodes_, job_.self().rank}; }

  const NcclGroup& join(std::span<const int> groups, int max_channels = NCCL_CONFIG_UNDEF_INT) {
    joined_.push_front(join_group(job_, groups, max_channels));
    monitor_.follow(joined_.front().comm);
    return joined_.front();
  }

  // The peers are ranks of the job. Every rank moves the messages inside its node first, so no two ranks wait
  // for each other.
  void exchange(std::span<const Message> sends, std::span<const Message> receives) {
    issue(kExchange, [&] {
      const ncclResult_t status = node_ != nullptr ? exchange_in(*node_, sends, receives) : ncclSuccess;
      return status == ncclSuccess ? exchange_in(world_, sends, receives) : status;
    });
  }

  template <class Call>
  void issue(const Operation& operation, const Call& call) {
    monitor_.issuing(operation);
    if (const ncclResult_t status = call(); status != ncclSuccess)
      check_nccl(watchdog_, status, fmt::format("start {}", operation.name));
    monitor_.issued(stream_->record());
  }

 private:
  const NcclGroup& group_for(int peer) const {
    return node_ != nullptr && nodes_[peer] == nodes_[job_.self().rank] ? *node_ : world_;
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

  Job& job_;
  std::vector<int> nodes_;
  Watchdog& watchdog_;
  NcclMonitor monitor_;  // destroyed last, so that its timeout covers the other destructors
  std::unique_ptr<CudaStream> stream_;
  std::deque<NcclGroup> joined_;  // the newest first
  const NcclGroup& world_;
  const NcclGroup* node_ = nullptr;  // for messages between the ranks of this node
};

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(std::shared_ptr<NcclConnection> connection, ncclComm_t comm, Members members)
      : connection_(std::move(connection)), comm_(comm), members_(std::move(members)) {}

  int rank() const override { return members_.rank; }
  int size() const override { return members_.size(); }
  const char* backend() const override { return "nccl"; }
  Stream& stream() override { return connection_->stream(); }
  const std::vector<int>& nodes() const override { return members_.nodes; }

  void all_gather(void* whole, int64_t shard_numel, DType dtype) override {
    const std::byte* mine = static_cast<std::byte*>(whole) + rank() * shard_numel * element_bytes(dtype);
    connection_->issue(kAllGather, [&] {
      return ncclAllGather(mine, whole, shard_numel, nccl_type(dtype), comm_, handle_);
    });
  }

  void reduce_scatter(const void* whole, void* shard, int64_t shard_numel, DType dtype,
                      Reduction reduction) override {
    connection_->issue(kReduceScatter, [&] {
      return ncclReduceScatter(whole, shard, shard_numel, nccl_type(dtype),
                               reduction == Reduction::kMean ? ncclAvg : ncclSum, comm_, handle_);
    });
  }

  void all_reduce(void* data, int64_t numel, DType dtype) override {
    connection_->issue(kAllReduce, [&] {
      return ncclAllReduce(data, data, numel, nccl_type(dtype), ncclSum, comm_, handle_);
    });
  }

  void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    const auto in_job = [&](std::span<const Message> messages) {
      std::vector<Message> all(messages.begin(), messages.end());
      for (Message& message : all) message.peer = members_.in_job[message.peer];
      return all;
    };
    connection_->exchange(in_job(sends), in_job(receives));
  }

  Communicator& group(const std::vector<int>& groups) override {
    std::unique_ptr<Communicator>& found = groups_[groups];
    if (!found)
      found = std::make_unique<NcclCommunicator>(connection_, connection_->join(groups).comm,
                                                 connection_->members(groups));
    return *found;
  }

 private:
  std::shared_ptr<NcclConnection> connection_;
  cudaStream_t handle_ = connection_->stream().handle();
  ncclComm_t comm_;
  Members members_;
  std::map<std::vector<int>, std::unique_ptr<Communicator>> groups_;
};

}  // namespace

std::unique_ptr<Communicator> connect_nccl(Job& job, std::vector<int> nodes, int cuda_ordinal) {
  const auto connection = std::make_shared<NcclConnection>(job, std::move(nodes), cuda_ordinal);
  return std::make_unique<NcclCommunicator>(connection, connection->world().comm,
                                            connection->members(std::vector<int>(job.self().size)));
}

}  // namespace strain
