#include "runtime/compute_timer.h"

#include <chrono>
#include <utility>

#include "runtime/cuda/cuda_timer.h"

namespace strain {
namespace {

// On the CPU, the compute stream is the calling thread.
class HostTimer final : public ComputeTimer {
 public:
  void start() override { start_ = std::chrono::steady_clock::now(); }
  void stop() override { total_ += std::chrono::steady_clock::now() - start_; }
  std::optional<double> take_seconds() override { return std::exchange(total_, {}).count(); }

 private:
  std::chrono::steady_clock::time_point start_;
  std::chrono::duration<double> total_{};
};

}  // namespace

std::unique_ptr<ComputeTimer> make_compute_timer(Device& device) {
  return device.is_gpu() ? make_cuda_timer(device.compute()) : std::make_unique<HostTimer>();
}

}  // namespace strain
