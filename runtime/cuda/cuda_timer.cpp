#include "runtime/cuda/cuda_timer.h"

#include <utility>
#include <vector>

#include "runtime/cuda/cuda_stream.h"

namespace strain {
namespace {

// The GPU writes its clock into an event at each end of a stretch. The events are used again in every step.
class CudaTimer final : public ComputeTimer {
 public:
  explicit CudaTimer(cudaStream_t stream) : stream_(stream) {}
  ~CudaTimer() override {
    for (cudaEvent_t event : events_) cudaEventDestroy(event);
  }

  void start() override { mark(); }
  void stop() override { mark(); }

  std::optional<double> take_seconds() override {
    const size_t count = std::exchange(marks_, 0);
    double total = 0;
    for (size_t i = 0; i + 1 < count; i += 2) {
      float elapsed_ms = 0;
      const cudaError_t status = cudaEventElapsedTime(&elapsed_ms, events_[i], events_[i + 1]);
      if (status == cudaErrorNotReady) {
        cudaGetLastError();  // clears "not ready", which the next kernel launch would report as its own error
        return std::nullopt;
      }
      check_cuda(status, "time its work");
      total += elapsed_ms / 1e3;
    }
    return total;
  }

 private:
  void mark() {
    if (marks_ == events_.size()) {
      cudaEvent_t event = nullptr;
      check_cuda(cudaEventCreateWithFlags(&event, cudaEventDefault), "make an event");
      events_.push_back(event);
    }
    check_cuda(cudaEventRecord(events_[marks_++], stream_), "record an event");
  }

  cudaStream_t stream_;
  std::vector<cudaEvent_t> events_;
  size_t marks_ = 0;
};

}  // namespace

std::unique_ptr<ComputeTimer> make_cuda_timer(Stream& stream) {
  return std::make_unique<CudaTimer>(dynamic_cast<CudaStream&>(stream).handle());
}

}  // namespace strain
