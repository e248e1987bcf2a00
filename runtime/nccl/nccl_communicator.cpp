#include "runtime/nccl/nccl_communicator.h"

#include <nccl.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "runtime/cuda/cuda_stream.h"
#include "runtime/error.h"
#include "runtime/watch/watch.h"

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

std::string describe(ncclResult_t status, std::string_view action) {
  return fmt::format("NCCL could not {}: {}. {}", action, ncclGetErrorString(status),
                     ncclGetLastError(nullptr));
}

// These two are how a peer's failure shows, and that gets the first word.
void check(Watch& watch, ncclResult_t status, std::string_view action) {
  if (status == ncclRemoteError || status == ncclSystemError) {
    watch.fail(Trouble::kConsequence, watch.located(describe(status, action)));
  }
  if (status != ncclSuccess) throw Error("{}", describe(status, action));
}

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
    if (status != ncclSuccess) throw Error("{}", describe(status, "open its rendezvous"));
  });
  job.exchange({id.internal, job.self().rank == 0 ? sizeof id.internal : 0})
      .front()
      .copy(id.internal, sizeof id.internal);
  const Waiting waiting(job.watch().lane(kCollectives), kStart);
  ncclComm_t comm = nullptr;
  check(job.watch(), ncclCommInitRank(&comm, job.self().size, id, job.self().rank), "connect the ranks");
  return comm;
}

// A collective whose peer has gone stays on the GPU for ever, and the training thread waits behind it. This
// thread tells the job's watch which collective that is, and asks NCCL for its errors.
class Monitor {
 public:
  Monitor(Watch& watch, ncclComm_t comm) : watch_(watch), lane_(watch.lane(kCollectives)), comm_(comm) {}
  ~Monitor() {
    thread_ = {};
    lane_.rest();
  }

  // NCCL connects peers when a collective first needs them, so the call that issues one can wait too.
  void issuing(const Operation& operation) {
    const std::scoped_lock lock(mutex_);
    pending_.push_back({&operation, lane_.join(), std::nullopt});
  }

  void issued(Event done) {
    const std::scoped_lock lock(mutex_);
    pending_.back().done = std::move(done);
  }

 private:
  struct Pending {
    const Operation* operation;
    int64_t number;
    std::optional<Event> done;
  };

  void follow(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (!stopping_.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); })) {
      std::erase_if(pending_, [](const Pending& work) { return work.done && work.done->passed(); });
      pending_.empty() ? lane_.rest() : lane_.await(*pending_.front().operation, pending_.front().number);

      ncclResult_t status = ncclSuccess;
      check(watch_, ncclCommGetAsyncError(comm_, &status), "report its state");
      check(watch_, status, "finish a collective");
    }
  }

  Watch& watch_;
  Lane& lane_;
  ncclComm_t comm_;
  std::mutex mutex_;
  std::condition_variable_any stopping_;
  std::deque<Pending> pending_;
  std::jthread thread_{[this](const std::stop_token& stop) {
    try {
      follow(stop);
    } catch (const std::exception& failure) {
      watch_.fail(Trouble::kOwn, watch_.located(failure.what()));
    }
  }};
};

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Job& job, int ordinal)
      : self_(job.self()),
        watch_(job.watch()),
        stream_(make_cuda_stream(ordinal)),
        comm_(join(job)),
        monitor_(std::make_unique<Monitor>(watch_, comm_)) {}

  ~NcclCommunicator() override {
    const bool orderly =
        std::uncaught_exceptions() == 0 && cudaStreamSynchronize(stream_->handle()) == cudaSuccess;
    monitor_.reset();
    // The peers will see an abort as an error of their own, before this rank has said why.
    if (!orderly) watch_.expect_failure();
    const Waiting waiting(watch_.lane(kCollectives), kFinish);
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
    monitor_->issuing(operation);
    if (const ncclResult_t status = call(); status != ncclSuccess)
      check(watch_, status, fmt::format("start {}", operation.name));
    monitor_->issued(stream_->record());
  }

  Identity self_;
  Watch& watch_;
  std::unique_ptr<CudaStream> stream_;
  ncclComm_t comm_;
  std::unique_ptr<Monitor> monitor_;
};

}  // namespace

std::unique_ptr<Communicator> connect_nccl(Job& job, int cuda_ordinal) {
  return std::make_unique<NcclCommunicator>(job, cuda_ordinal);
}

}  // namespace strain
