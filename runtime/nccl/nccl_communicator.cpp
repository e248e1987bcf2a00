#include "runtime/nccl/nccl_communicator.h"

#include <nccl.h>

#include "runtime/cuda/cuda_stream.h"
#include "runtime/error.h"
#include "runtime/nccl/monitor.h"

namespace strain {
namespace {

constexpr const char* kAdvice = "A GPU or the network is stuck; NCCL_DEBUG=INFO shows what NCCL tries.";
constexpr Operation kAllGather{"all-gather", kAdvice};
constexpr Operation kReduceScatter{"reduce-scatter", kAdvice};
constexpr Operation kAllReduce{"all-reduce", kAdvice};
constexpr Operation kStart{
    "NCCL's start", "Check NCCL_SOCKET_IFNAME and the firewall; NCCL_DEBUG=INFO shows what NCCL tries.",
    true};
constexpr Operation kFinish{"NCCL's end", kAdvice, true};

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

ncclComm_t join(Job& job) {
  ncclUniqueId id{};
  job.together([&] {
    const ncclResult_t status = job.self().rank == 0 ? ncclGetUniqueId(&id) : ncclSuccess;
    if (status != ncclSuccess) throw Error("{}", describe_nccl(status, "open its rendezvous"));
  });
  job.exchange({id.internal, job.self().rank == 0 ? sizeof id.internal : 0})
      .front()
      .copy(id.internal, sizeof id.internal);
  const Waiting waiting(job.watch().lane(kCollectives), kStart);
  ncclComm_t comm = nullptr;
  check_nccl(job.watch(), ncclCommInitRank(&comm, job.self().size, id, job.self().rank), "connect the ranks");
  return comm;
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Job& job, int ordinal)
      : self_(job.self()),
        watch_(job.watch()),
        monitor_(watch_, ordinal),
        stream_(make_cuda_stream(ordinal)),
        comm_(join(job)) {
    monitor_.follow(comm_);
  }

  ~NcclCommunicator() override {
    monitor_.issuing(kFinish);
    const bool orderly =
        std::uncaught_exceptions() == 0 && cudaStreamSynchronize(stream_->handle()) == cudaSuccess;
    monitor_.stop();
    // The peers will see an abort as an error of their own, before this rank has said why.
    if (!orderly) watch_.expect_failure();
    orderly ? ncclCommDestroy(comm_) : ncclCommAbort(comm_);
  }

  int rank() const override { return self_.rank; }
  int size() const override { return self_.size; }
  const char* backend() const override { return "nccl"; }
  Stream& stream() override { return *stream_; }

  void all_gather(void* whole, int64_t shard_numel, DType dtype) override {
    const std::byte* mine = static_cast<std::byte*>(whole) + rank() * shard_numel * element_bytes(dtype);
    issue(kAllGather, [&] {
      return ncclAllGather(mine, whole, shard_numel, nccl_type(dtype), comm_, stream_->handle());
    });
  }

  void reduce_scatter(const void* whole, void* shard, int64_t shard_numel, DType dtype) override {
    issue(kReduceScatter, [&] {
      return ncclReduceScatter(whole, shard, shard_numel, nccl_type(dtype), ncclSum, comm_,
                               stream_->handle());
    });
  }

  void all_reduce(void* data, int64_t numel, DType dtype) override {
    issue(kAllReduce, [&] {
      return ncclAllReduce(data, data, numel, nccl_type(dtype), ncclSum, comm_, stream_->handle());
    });
  }

 private:
  template <class Call>
  void issue(const Operation& operation, const Call& call) {
    monitor_.issuing(operation);
    if (const ncclResult_t status = call(); status != ncclSuccess)
      check_nccl(watch_, status, fmt::format("start {}", operation.name));
    monitor_.issued(stream_->record());
  }

  Identity self_;
  Watch& watch_;
  Monitor monitor_;  // destroyed last, so that its deadline covers the other members' destructors
  std::unique_ptr<CudaStream> stream_;
  ncclComm_t comm_;
};

}  // namespace

std::unique_ptr<Communicator> connect_nccl(Job& job, int cuda_ordinal) {
  return std::make_unique<NcclCommunicator>(job, cuda_ordinal);
}

}  // namespace strain
