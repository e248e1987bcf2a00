#include "runtime/cuda/cuda_stream.h"
#include "trainer/kernels/cuda/shard.h"
#include "trainer/zero/shard_math.h"

namespace strain {
namespace {

class CudaShardMath final : public ShardMath {
 public:
  explicit CudaShardMath(int ordinal) : stream_(make_cuda_stream(ordinal)) {}

  Stream& stream() override { return *stream_; }

  void adam(const AdamStep& step, const AdamArrays& arrays) override {
    check_cuda(cuda::adam(step, arrays, stream_->handle()), "launch the Adam kernel");
  }

  void accumulate(float* sum, const void* values, DType dtype, int64_t numel, bool restart) override {
    check_cuda(cuda::accumulate(sum, values, dtype, numel, restart, stream_->handle()),
               "launch the gradient sum");
  }

  void squared_norm(const void* values, DType dtype, int64_t numel, double* result) override {
    check_cuda(cuda::squared_norm(values, dtype, numel, result, stream_->handle()),
               "launch the gradient norm");
  }

 private:
  std::unique_ptr<CudaStream> stream_;
};

}  // namespace

std::unique_ptr<ShardMath> cuda_shard_math(int ordinal) { return std::make_unique<CudaShardMath>(ordinal); }

}  // namespace strain
