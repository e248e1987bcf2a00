#include "runtime/cuda/cuda_stream.h"

#include <mutex>
#include <vector>

#include "runtime/error.h"

namespace strain {
namespace {

// Keeps a stream's spare events for reuse. Recording an event again does not disturb the waits that were
// issued for it before.
class EventPool {
 public:
  explicit EventPool(int ordinal) : ordinal_(ordinal) {}
  ~EventPool() {
    for (cudaEvent_t event : spare_) cudaEventDestroy(event);
  }

  // CUDA's current GPU is set per thread. A thread that has not chosen one would create a context on GPU 0.
  void select_gpu() const { check_cuda(cudaSetDevice(ordinal_), "select the GPU"); }

  cudaEvent_t take() {
    const std::scoped_lock lock(mutex_);
    cudaEvent_t event = nullptr;
    if (spare_.empty()) {
      // Without cudaEventBlockingSync a waiting thread spins, on a core that the optimizer could use.
      check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | cudaEventBlockingSync),
                 "make an event");
    } else {
      event = spare_.back();
      spare_.pop_back();
    }
    return event;
  }

  void give_back(cudaEvent_t event) {
    const std::scoped_lock lock(mutex_);
    spare_.push_back(event);
  }

 private:
  int ordinal_;
  std::mutex mutex_;
  std::vector<cudaEvent_t> spare_;
};

class CudaEvent final : public Event::State {
 public:
  explicit CudaEvent(std::shared_ptr<EventPool> pool) : pool_(std::move(pool)), handle_(pool_->take()) {}
  ~CudaEvent() override { pool_->give_back(handle_); }

  cudaEvent_t handle() const { return handle_; }

  bool passed() const override {
    pool_->select_gpu();
    if (cudaEventQuery(handle_) != cudaErrorNotReady) return true;
    cudaGetLastError();  // clears "not ready", which the next kernel launch would report as its own error
    return false;
  }

  void wait() const override {
    pool_->select_gpu();
    check_cuda(cudaEventSynchronize(handle_), "finish its work");
  }

 private:
  std::shared_ptr<EventPool> pool_;
  cudaEvent_t handle_;
};

class PooledStream final : public CudaStream {
 public:
  PooledStream(int ordinal, cudaStream_t handle)
      : events_(std::make_shared<EventPool>(ordinal)), handle_(handle) {}
  ~PooledStream() override {
    if (handle_ != nullptr) cudaStreamDestroy(handle_);
  }

  cudaStream_t handle() const override { return handle_; }

  Event record() override {
    auto event = std::make_shared<CudaEvent>(events_);
    check_cuda(cudaEventRecord(event->handle(), handle_), "record an event");
    return Event(std::move(event));
  }

  void wait(const Event& event) override {
    if (const auto* on_gpu = dynamic_cast<const CudaEvent*>(event.state())) {
      check_cuda(cudaStreamWaitEvent(handle_, on_gpu->handle(), 0), "order two streams");
    } else {
      event.wait();
    }
  }

  void copy(void* to, const void* from, int64_t bytes) override {
    if (to == from || bytes == 0) return;
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle_), "start a copy");
  }

 private:
  std::shared_ptr<EventPool> events_;
  cudaStream_t handle_;
};

}  // namespace

std::unique_ptr<CudaStream> make_cuda_stream(int ordinal) {
  check_cuda(cudaSetDevice(ordinal), "select the GPU");
  // Side streams carry short work that compute will wait for, so they get the highest priority.
  int lowest = 0;
  int highest = 0;
  check_cuda(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "list stream priorities");
  cudaStream_t handle = nullptr;
  check_cuda(cudaStreamCreateWithPriority(&handle, cudaStreamNonBlocking, highest), "make a stream");
  return std::make_unique<PooledStream>(ordinal, handle);
}

std::unique_ptr<CudaStream> default_cuda_stream(int ordinal) {
  return std::make_unique<PooledStream>(ordinal, nullptr);
}

void check_cuda(cudaError_t status, std::string_view action) {
  if (status != cudaSuccess) throw Error("CUDA could not {}: {}.", action, cudaGetErrorString(status));
}

}  // namespace strain
