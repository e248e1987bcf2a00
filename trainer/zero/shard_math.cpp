#include "trainer/zero/shard_math.h"

#include "runtime/host/host_stream.h"
#include "trainer/kernels/cpu/shard.h"

namespace strain {
namespace {

class HostShardMath final : public ShardMath {
 public:
  Stream& stream() override { return *stream_; }

  void adam(const AdamStep& step, const AdamArrays& arrays) override {
    stream_->run([=] { cpu::adam(step, arrays); });
  }

  void accumulate(float* sum, const void* values, DType dtype, int64_t numel, bool restart) override {
    stream_->run([=] { cpu::accumulate(sum, values, dtype, numel, restart); });
  }

  void squared_norm(const void* values, DType dtype, int64_t numel, double* result) override {
    stream_->run([=] { *result = cpu::squared_norm(values, dtype, numel); });
  }

 private:
  std::unique_ptr<HostStream> stream_ = make_worker_stream();
};

}  // namespace

std::unique_ptr<ShardMath> host_shard_math() { return std::make_unique<HostShardMath>(); }

}  // namespace strain
