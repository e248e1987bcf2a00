#include <cmath>

#include "trainer/ops/dtype.h"
#include "trainer/selftest/checks.h"
#include "trainer/selftest/tensors.h"
#include "trainer/zero/shard_math.h"
#include "trainer/zero/slot.h"

namespace strain::selftest {
namespace {

// This is more than a GPU's grid has threads, and not a multiple of any vector length.
constexpr int64_t kNumel = (1 << 20) + 77;
constexpr double kBound = 1e-5;

// Checks the optimizer's kernels on either the GPU or the host.
class Kernels {
 public:
  Kernels(Device& device, at::Device side)
      : device_(device),
        side_(side),
        math_(side.is_cpu() ? host_shard_math() : cuda_shard_math(side.index())) {}

  Finding adam() {
    const at::Tensor gradient = noise(kNumel, 1), weight = noise(kNumel, 2), mean = noise(kNumel, 3);
    const at::Tensor variance = noise(kNumel, 4).abs();
    const at::Tensor slope = gradient.mul(kSampleStep.gradient_scale).add(weight, kSampleStep.coupled_decay);
    const at::Tensor new_mean = mean.lerp(slope, kSampleStep.one_minus_beta1);
    const at::Tensor new_variance = variance.lerp(slope.square(), kSampleStep.one_minus_beta2);
    const at::Tensor scale =
        new_variance.sqrt().mul(kSampleStep.denominator_correction).add(kSampleStep.epsilon);
    const at::Tensor new_weight =
        weight.mul(kSampleStep.weight_kept).addcdiv(new_mean, scale, -kSampleStep.step_size);

    WorstError worst;
    for (const DType dtype : precisions(device_)) {
      for (const DType gradient_dtype : {dtype, DType::kFp32}) {
        const at::Tensor master = put(weight), first = put(mean), second = put(variance);
        const at::Tensor in = put(gradient, gradient_dtype), out = put(weight, dtype);
        launch([&] {
          math_->adam(kSampleStep,
                      {kNumel, master.data_ptr<float>(), first.data_ptr<float>(), second.data_ptr<float>(),
                       in.data_ptr(), gradient_dtype, out.data_ptr(), dtype});
        });
        worst.add(distance(master, new_weight), kBound, "the weight");
        worst.add(distance(first, new_mean), kBound, "the mean");
        worst.add(distance(second, new_variance), kBound, "the variance");
        worst.add(distance(out, master.cpu().to(out.scalar_type())), kBound,
                  fmt::format("the cast to {}", name_of(dtype)));
      }
    }
    return worst.finding();
  }

  Finding accumulate() {
    const at::Tensor values = noise(kNumel, 1);
    WorstError worst;
    for (const DType dtype : precisions(device_)) {
      const at::Tensor sum = put(values.add(NAN)), term = put(values, dtype);
      launch([&] {
        for (const bool restart : {true, false, false}) {
          math_->accumulate(sum.data_ptr<float>(), term.data_ptr(), dtype, kNumel, restart);
        }
      });
      worst.add(distance(sum, values.mul(3)), kBound, fmt::format("the sum of {}", name_of(dtype)));
    }
    return worst.finding();
  }

  Finding norm() {
    const at::Tensor values = noise(kNumel, 1), overflowed = values.clone();
    overflowed[kNumel - 1].fill_(INFINITY);
    WorstError worst;
    for (const DType dtype : precisions(device_)) {
      if (squared_norm(overflowed, dtype).isfinite().item<bool>()) {
        return {false, fmt::format("an infinity in {} goes unnoticed", name_of(dtype))};
      }
      worst.add(distance(squared_norm(values, dtype), values.square().sum()), kBound,
                fmt::format("the norm of {}", name_of(dtype)));
    }
    return worst.finding();
  }

 private:
  at::Tensor put(const at::Tensor& values, DType dtype = DType::kFp32) const {
    return values.to(scalar_type_of(dtype)).to(side_);
  }

  void launch(const std::function<void()>& work) {
    math_->stream().wait(device_.compute().record());
    work();
    math_->stream().record().wait();
  }

  at::Tensor squared_norm(const at::Tensor& values, DType dtype) {
    const at::Tensor in = put(values, dtype), result = put(values.new_ones({}), DType::kFp64);
    launch([&] { math_->squared_norm(in.data_ptr(), dtype, kNumel, result.data_ptr<double>()); });
    return result.cpu();
  }

  Device& device_;
  at::Device side_;
  std::unique_ptr<ShardMath> math_;
};

}  // namespace

std::vector<Check> kernel_checks(Device& device) {
  std::vector<Check> checks;
  const auto add = [&](at::Device side, const std::string& suffix) {
    checks.push_back({"Adam" + suffix, [&device, side] { return Kernels(device, side).adam(); }});
    checks.push_back(
        {"gradient sum" + suffix, [&device, side] { return Kernels(device, side).accumulate(); }});
    checks.push_back(
        {"norm and overflow" + suffix, [&device, side] { return Kernels(device, side).norm(); }});
  };
  add(torch_device(device), "");
  if (device.is_gpu()) add(at::kCPU, ", offloaded");
  return checks;
}

}  // namespace strain::selftest
