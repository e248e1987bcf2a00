#include "trainer/selftest/kernel_check.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include "trainer/kernels/switches.h"
#include "trainer/ops/dropout_keys.h"
#include "trainer/ops/dtype.h"
#include "trainer/ops/head_rotation.h"
#include "trainer/ops/layers.h"
#include "trainer/ops/loss.h"
#include "trainer/ops/residual_norm.h"
#include "trainer/ops/several_gradients.h"
#include "trainer/selftest/checks.h"
#include "trainer/selftest/delta_kernels.h"
#include "trainer/selftest/experts.h"
#include "trainer/selftest/tensors.h"
#include "trainer/zero/padding.h"
#include "trainer/zero/shard_math.h"
#include "trainer/zero/slot.h"

namespace strain::selftest {
namespace {

using Tensors = std::vector<at::Tensor>;

constexpr int64_t kCheckedRows = 5;

// The first width allows vectorized loads and the second does not. Both are more than a thread block handles
// at once.
constexpr std::array<int64_t, 2> kWidths{4160, 522};

int64_t padded(int64_t width) {
  return padded_shape(TensorSpec{.shape = {width}}, Padding::kForTensorCores)[0];
}

// Each public function returns the results of one kernel, or of its definition if `fused` is false.
class KernelRuns {
 public:
  KernelRuns(Device& device, DType precision) : device_(device), precision_(precision) {}

  Tensors dropout(int64_t width, bool fused) const {
    const at::Tensor x = leaf(width, 1), residual = leaf(width, 2);
    const DropoutKeys keys = keys_on(x.device());
    return both_passes(
        x, fused ? ops::dropout_add(x, keys.at(kRate, 0), residual) : x.mul(mask(width)).add(residual));
  }

  Tensors activation(int64_t width, bool fused) const {
    Tensors results;
    const DropoutKeys keys = keys_on(torch_device(device_));
    for (const Activation kind :
         {Activation{Activation::kRelu}, Activation{Activation::kGelu},
          Activation{Activation::kGeluTanh, true}, Activation{Activation::kSilu, true}}) {
      const at::Tensor x = leaf(kind.gated ? 2 * width : width, 1);
      // A feed-forward layer is padded, so only a stand-alone activation ever sees an odd width.
      if (padded(width) != width) {
        const at::Tensor y =
            fused ? ops::activate(x, kind, keys.at(kRate, 0)) : ops::activate(x, kind, {}).mul(mask(width));
        for (const at::Tensor& result : both_passes(x, y)) results.push_back(result);
        continue;
      }
      const at::Tensor matrix = put(noise({8, width}, 2).div(32));
      const Weight weight{matrix, matrix.new_zeros(matrix.sizes())};
      const at::Tensor y = fused ? ops::activate_linear(x, kind, keys.at(kRate, 0), {weight})
                                 : ops::linear(ops::activate(x, kind, {}).mul(mask(width)), {weight});
      for (const at::Tensor& result : both_passes(x, y)) results.push_back(result);
      results.push_back(weight.grad);
    }
    return results;
  }

  Tensors norm(int64_t width, bool /*fused*/) const {
    const at::Tensor x = leaf(width, 1), stream = leaf(width, 3), update = leaf(width, 4);
    const Weight weight = gain(width, 2), of_stream = gain(width, 5);
    Tensors results = both_passes(x, ops::rms_norm(x, weight, 1e-6F, /*offset=*/1));
    const auto [sum, normed] = ops::add_and_norm(stream, update, of_stream, 1e-6F);
    append(results, both_passes(stream, sum.add(normed, 2)));
    append(results, {weight.grad, update.grad(), of_stream.grad});
    return results;
  }

  // Rotates three heads of a row that has room for a little more than four, and keeps the end of each.
  Tensors rotation(int64_t width, bool /*fused*/) const {
    const at::Tensor x = leaf(width, 1), angles = noise({kCheckedRows, width / 64 * 8}, 2).mul(3);
    Tensors results = both_passes(x, ops::rotate(x, turns_by(angles), 3, 2 * angles.size(1) + 8));
    if (device_.is_gpu()) append(results, rotated_heads(/*normalizes=*/width == kWidths[0]));
    return results;
  }

  Tensors loss(int64_t vocabulary, bool /*fused*/) const {
    const at::Tensor x = leaf(16, 1), matrix = put(noise({padded(vocabulary), 16}, 2));
    matrix.slice(0, vocabulary).zero_();
    const Weight head{matrix,
                      matrix.new_zeros(matrix.sizes(), at::kFloat),
                      true,
                      {vocabulary, matrix.size(0) - vocabulary}};
    const at::Tensor labels =
        upload(std::array<int64_t, kCheckedRows>{0, 7, 8, 300, vocabulary - 1}, x.device());
    Tensors results;
    for (const float soft_cap : {0.0F, 3.0F}) {
      const ops::LossTerm loss = ops::head_loss(x, {{head}, soft_cap}, labels, 0.5);
      loss.backward();
      results.insert(results.end(), {loss.detached(), x.grad().clone(), head.grad.clone()});
    }
    return results;
  }

  Tensors experts(int64_t width, bool /*fused*/) const {
    return expert_kernel_results(device_, precision_, width);
  }

  Tensors convolution(int64_t width, bool /*fused*/) const {
    return convolution_results(torch_device(device_), scalar_type_of(precision_), width);
  }

  Tensors delta_rule(int64_t width, bool /*fused*/) const {
    return delta_rule_results(torch_device(device_), scalar_type_of(precision_), width / 16);
  }

  Tensors optimizer(int64_t numel, bool fused) const {
    const std::optional<int> ordinal = device_.cuda_ordinal();
    const auto math = !fused    ? plain_shard_math(device_)
                      : ordinal ? cuda_shard_math(*ordinal)
                                : host_shard_math();
    const auto wide = [&](uint64_t seed) { return put(noise(numel, seed).abs(), DType::kFp32); };
    const at::Tensor gradient = put(noise(numel, 1)), sum = wide(2), out = put(noise(numel, 3));
    const at::Tensor master = wide(4), mean = wide(5), variance = wide(6),
                     norm = put(noise(1, 7), DType::kFp64);
    math->stream().wait(device_.compute().record());
    math->accumulate(sum.data_ptr<float>(), gradient.data_ptr(), precision_, numel, /*restart=*/false);
    math->squared_norm(gradient.data_ptr(), precision_, numel, norm.data_ptr<double>());
    math->adam(kSampleStep,
               {numel, master.data_ptr<float>(), mean.data_ptr<float>(), variance.data_ptr<float>(),
                gradient.data_ptr(), precision_, out.data_ptr(), precision_});
    device_.compute().wait(math->stream().record());
    return {sum, norm, master, mean, variance, out};
  }

 private:
  static constexpr float kRate = 0.5F;

  at::Tensor put(const at::Tensor& values, std::optional<DType> dtype = {}) const {
    return values.to(scalar_type_of(dtype.value_or(precision_))).to(torch_device(device_));
  }

  at::Tensor leaf(int64_t width, uint64_t seed) const {
    return put(noise({kCheckedRows, width}, seed)).requires_grad_();
  }

  Weight gain(int64_t width, uint64_t seed) const {
    const at::Tensor values = put(noise(width, seed));
    return {values, values.new_zeros({width}, at::kFloat), /*accumulates=*/true};
  }

  at::Tensor turns_by(const at::Tensor& angles) const {
    return put(at::stack({angles.cos(), angles.sin()}), DType::kFp32);
  }

  // The queries, keys and values get their gradients separately, as they do from attention.
  Tensors rotated_heads(bool normalizes) const {
    constexpr int64_t kHeadWidth = 64;
    const at::Tensor x = leaf(5 * kHeadWidth, 1);
    const ops::HeadNorms norms{gain(kHeadWidth, 2), gain(kHeadWidth, 3), 1e-6F, /*offset=*/1};
    const at::Tensor y =
        ops::rotate_heads(x.clone(), turns_by(noise({kCheckedRows, kHeadWidth / 2}, 4).mul(3)),
                          {3, 1, kHeadWidth}, normalizes ? std::optional(norms) : std::nullopt);
    Tensors results =
        both_passes(x, at::cat(ops::split_columns(y, {3 * kHeadWidth, kHeadWidth, kHeadWidth}), 1));
    if (normalizes) append(results, {norms.queries.grad, norms.keys.grad});
    return results;
  }

  static void append(Tensors& results, const Tensors& more) {
    results.insert(results.end(), more.begin(), more.end());
  }

  Tensors both_passes(const at::Tensor& x, const at::Tensor& y) const {
    y.backward(put(noise(y.sizes(), 9)));
    return {y, x.grad()};
  }

  static DropoutKeys keys_on(at::Device device) { return {{11, 12, 13, 14, 15}, device}; }

  // Builds the kernel's dropout mask on the host, because ATen would draw a different one.
  at::Tensor mask(int64_t width) const {
    const DropoutKeys keys = keys_on(at::kCPU);
    const Dropout dropout = keys.at(kRate, 0);
    std::vector<float> factors;
    for (int64_t row = 0; row < kCheckedRows; ++row) {
      for (int64_t column = 0; column < width; ++column) {
        const bool dropped = draw(derive(dropout.key(row), 0), column) < dropout.threshold();
        factors.push_back(dropped ? 0 : dropout.kept_scale());
      }
    }
    return put(upload(factors, at::kCPU).view({kCheckedRows, width}));
  }

  Device& device_;
  DType precision_;
};

using KernelRun = Tensors (KernelRuns::*)(int64_t, bool) const;

// Returns the largest relative error of any result. It is computed on the device and read back once.
double error_of(Kernel kernel, const KernelRuns& runs, KernelRun run) {
  Tensors errors;
  for (const int64_t width : kWidths) {
    set_fused(kernel, false);
    const Tensors expected = (runs.*run)(width, false);
    set_fused(kernel, true);
    const Tensors found = (runs.*run)(width, true);
    for (size_t i = 0; i < found.size(); ++i) {
      const at::Tensor wanted = expected[i].detach().to(at::kFloat);
      errors.push_back(found[i].detach().to(at::kFloat).sub(wanted).norm().div(wanted.norm()));
    }
  }
  return at::stack(errors).max().item<float>();
}

}  // namespace

std::vector<std::string> verify_kernels(Device& device, DType precision) {
  const KernelRuns runs(device, precision);
  std::vector<std::string> findings;
  for (const auto& [kernel, run] : {std::pair<Kernel, KernelRun>{Kernel::kDropout, &KernelRuns::dropout},
                                    {Kernel::kActivation, &KernelRuns::activation},
                                    {Kernel::kNorm, &KernelRuns::norm},
                                    {Kernel::kRotation, &KernelRuns::rotation},
                                    {Kernel::kLoss, &KernelRuns::loss},
                                    {Kernel::kOptimizer, &KernelRuns::optimizer},
                                    {Kernel::kExperts, &KernelRuns::experts},
                                    {Kernel::kConvolution, &KernelRuns::convolution},
                                    {Kernel::kDeltaRule, &KernelRuns::delta_rule}}) {
    if (!is_fused(kernel)) continue;
    const double error = error_of(kernel, runs, run);
    if (error <= bound_of(precision)) continue;
    set_fused(kernel, false);
    findings.push_back(
        fmt::format("the fused {} kernel is off by {:.1e} in {}, so ATen's operators take its place. They "
                    "are slower, and need more memory than planned. Run `strain selftest` there, and report "
                    "what it prints.",
                    kKernelNames[static_cast<size_t>(kernel)], error, name_of(precision)));
  }
  return findings;
}

}  // namespace strain::selftest
