#include "runtime/nccl/nccl_communicator.h"

#include <nccl.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "runtime/cuda/cuda_stream.h"
#include "runtime/error.h"
#include "runtime/job.h"

namespace strain {
namespace {

using Clock = std::chrono::steady_clock;

void check(ncclResult_t status, std::string_view action) {
  if (status == ncclSuccess) return;
  throw Error("NCCL could not {}: {}. {}", action, ncclGetErrorString(status), ncclGetLastError(nullptr));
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
    if (job.self().rank == 0) check(ncclGetUniqueId(&id), "open its rendezvous");
  });
  job.exchange({id.internal, job.self().rank == 0 ? sizeof id.internal : 0})
      .front()
      .copy(id.internal, sizeof id.internal);
  // NCCL waits for ever for a rank that it cannot reach.
  const std::jthread deadline([&job](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    const auto limit = job.patience().collective;
    if (std::condition_variable_any().wait_for(lock, stop, limit, [&] { return stop.stop_requested(); }))
      return;
    job.abort(
        fmt::format("NCCL has not connected the ranks in {:g} s. Check NCCL_SOCKET_IFNAME and the firewall; "
                    "NCCL_DEBUG=INFO shows what it tries.",
                    std::chrono::duration<double>(limit).count()));
  });
  ncclComm_t comm = nullptr;
  check(ncclCommInitRank(&comm, job.self().size, id, job.self().rank), "connect the ranks");
  return comm;
}

// A collective whose peer has gone stays on the GPU for ever, and the training thread waits behind it. This
// thread notices, and ends the job.
class Watchdog {
 public:
  Watchdog(Job& job, ncclComm_t comm) : job_(job), comm_(comm) {}

  void expect(const char* operation, Event done) {
    const std::scoped_lock lock(mutex_);
    pending_.push_back({operation, std::move(done)});
  }

 private:
  struct Pending {
    const char* operation;
    Event done;
  };

  void watch(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    auto progressed = Clock::now();
    while (!stopping_.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); })) {
      const auto dropped = std::erase_if(pending_, [](const Pending& work) { return work.done.passed(); });
      if (dropped > 0 || pending_.empty()) progressed = Clock::now();

      ncclResult_t status = ncclSuccess;
      check(ncclCommGetAsyncError(comm_, &status), "report its state");
      check(status, "finish a collective");
      if (Clock::now() - progressed > job_.patience().collective) {
        throw Error("{} has waited {:g} s for the other ranks. One has probably died or hangs.",
                    pending_.front().operation,
                    std::chrono::duration<double>(job_.patience().collective).count());
      }
    }
  }

  Job& job_;
  ncclComm_t comm_;
  std::mutex mutex_;
  std::condition_variable_any stopping_;
  std::deque<Pending> pending_;
  std::jthread thread_{[this](const std::stop_token& stop) {
    try {
      watch(stop);
    } catch (const std::exception& failure) {
      job_.abort(failure.what());
    }
  }};
};

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Job& job, int ordinal)
      : self_(job.self()),
        stream_(make_cuda_stream(ordinal)),
        comm_(join(job)),
        watchdog_(std::make_unique<Watchdog>(job, comm_)) {}

  ~NcclCommunicator() override {
    const bool orderly =
        std::uncaught_exceptions() == 0 && cudaStreamSynchronize(stream_->handle()) == cudaSuccess;
    watchdog_.reset();
    orderly ? ncclCommDestroy(comm_) : ncclCommAbort(comm_);
  }

  int rank() const override { return self_.rank; }
  int size() const override { return self_.size; }
  const char* backend() const override { return "nccl"; }
  Stream& stream() override { return *stream_; }

  void all_gather(void* whole, int64_t shard_numel, DType dtype) override {
    const std::byte* mine = static_cast<std::byte*>(whole) + rank() * shard_numel * element_bytes(dtype);
    issued("all-gather", ncclAllGather(mine, whole, shard_numel, nccl_type(dtype), comm_, stream_->handle()));
  }

  void reduce_scatter(const void* whole, void* shard, int64_t shard_numel, DType dtype) override {
    issued("reduce-scatter",
           ncclReduceScatter(whole, shard, shard_numel, nccl_type(dtype), ncclSum, comm_, stream_->handle()));
  }

  void all_reduce(void* data, int64_t numel, DType dtype) override {
    issued("all-reduce",
           ncclAllReduce(data, data, numel, nccl_type(dtype), ncclSum, comm_, stream_->handle()));
  }

 private:
  void issued(const char* operation, ncclResult_t status) {
    if (status != ncclSuccess) check(status, fmt::format("start {}", operation));
    watchdog_->expect(operation, stream_->record());
  }

  Identity self_;
  std::unique_ptr<CudaStream> stream_;
  ncclComm_t comm_;
  std::unique_ptr<Watchdog> watchdog_;
};

}  // namespace

std::unique_ptr<Communicator> connect_nccl(Job& job, int cuda_ordinal) {
  return std::make_unique<NcclCommunicator>(job, cuda_ordinal);
}

}  // namespace strain
