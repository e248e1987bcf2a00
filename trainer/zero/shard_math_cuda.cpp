#include <ATen/ops/empty.h>

#include "runtime/cuda/cuda_stream.h"
#include "trainer/kernels/cuda/shard.h"
#include "trainer/zero/shard_math.h"

namespace strain {
namespace {

class CudaShardMath final : public ShardMath {
 public:
  explicit CudaShardMath(int ordinal)
      : stream_(make_cuda_stream(ordinal)),
        block_sums_(
            at::empty({cuda::kMaxBlocks},
                      at::device({at::kCUDA, static_cast<at::DeviceIndex>(ordinal)}).dtype(at::kDouble))) {
    // ATen hands out memory whose last use on the default stream may still be running.
    stream_->wait(default_cuda_stream(ordinal)->record());
  }

  Stream& stream() override { return *stream_; }

  void adam(const AdamStep& step, const AdamArrays& arrays) override {
    check_cuda(cuda::adam(step, arrays, stream_->handle()), "launch the Adam kernel");
  }

  void accumulate(float* sum, const void* values, DType dtype, int64_t numel, bool restart) override {
    check_cuda(cuda::accumulate(sum, values, dtype, numel, restart, stream_->handle()),
               "launch the gradient sum");
  }

  void squared_norm(const void* values, DType dtype, int64_t numel, double* result) override {
    check_cuda(
        cuda::squared_norm(values, dtype, numel, block_sums_.data_ptr<double>(), result, stream_->handle()),
        "launch the gradient norm");
  }

 private:
  std::unique_ptr<CudaStream> stream_;
  at::Tensor block_sums_;  // a norm's partial sums; only stream_ touches them
};

}  // namespace

std::unique_ptr<ShardMath> cuda_shard_math(int ordinal) { return std::make_unique<CudaShardMath>(ordinal); }

}  // namespace strain
