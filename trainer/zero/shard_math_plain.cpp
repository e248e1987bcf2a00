#include <ATen/ops/from_blob.h>

#include "trainer/ops/dtype.h"
#include "trainer/zero/shard_math.h"
#include "trainer/zero/slot.h"

namespace strain {
namespace {

class PlainShardMath final : public ShardMath {
 public:
  explicit PlainShardMath(Device& device) : device_(device) {}

  Stream& stream() override { return device_.compute(); }

  void adam(const AdamStep& step, const AdamArrays& arrays) override {
    const int64_t numel = arrays.numel;
    const at::Tensor weight = view(arrays.master, numel), mean = view(arrays.mean, numel);
    const at::Tensor variance = view(arrays.variance, numel);
    at::Tensor gradient = view(arrays.gradient, numel, arrays.gradient_dtype).to(at::kFloat);
    gradient = gradient.mul(step.gradient_scale).add_(weight, step.coupled_decay);
    mean.mul_(step.beta1).add_(gradient, step.one_minus_beta1);
    variance.mul_(step.beta2).addcmul_(gradient, gradient, step.one_minus_beta2);
    const at::Tensor denominator = variance.sqrt().mul_(step.denominator_correction).add_(step.epsilon);
    weight.mul_(step.weight_kept).addcdiv_(mean, denominator, -step.step_size);
    view(arrays.weights_out, numel, arrays.weights_dtype).copy_(weight);
  }

  void accumulate(float* sum, const void* values, DType dtype, int64_t numel, bool restart) override {
    const at::Tensor term = view(values, numel, dtype);
    restart ? view(sum, numel).copy_(term) : view(sum, numel).add_(term);
  }

  void squared_norm(const void* values, DType dtype, int64_t numel, double* result) override {
    const at::Tensor squares = view(values, numel, dtype).to(at::kFloat).square();
    view(result, 1, DType::kFp64).copy_(squares.sum(at::kDouble));
  }

 private:
  at::Tensor view(const void* start, int64_t numel, DType dtype = DType::kFp32) const {
    return at::from_blob(const_cast<void*>(start), {numel},
                         at::device(torch_device(device_)).dtype(scalar_type_of(dtype)));
  }

  Device& device_;
};

}  // namespace

std::unique_ptr<ShardMath> plain_shard_math(Device& device) {
  return std::make_unique<PlainShardMath>(device);
}

}  // namespace strain
