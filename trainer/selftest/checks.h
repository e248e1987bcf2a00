// What `strain selftest` checks. The arguments must outlive the checks, and every rank runs all of them in
// the same order.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <string>
#include <vector>

#include "runtime/abilities.h"
#include "runtime/communicator.h"
#include "runtime/device.h"
#include "trainer/kernels/element.h"

namespace strain::selftest {

// A check returns a wrong value as a Finding and does not throw, so that the ranks stay in step.
struct Finding {
  bool holds;
  std::string detail;
};

struct Check {
  std::string name;
  std::function<Finding()> run;
};

// These check each collective's exact result in every dtype and at odd sizes, and then time it.
std::vector<Check> collective_checks(Device& device, Communicator& ranks);

// These compare the optimizer's kernels, and each op with its gradients, with their definitions in fp64 on
// the host.
std::vector<Check> kernel_checks(Device& device);
std::vector<Check> op_checks(Device& device);
std::vector<Check> long_attention_checks(Device& device);

// This compares the device's dequantizer with its definition on the host, bit for bit.
std::vector<Check> four_bit_checks(Device& device);

// These train tiny models on all ranks under several plans, and compare them with one unsharded rank on the
// host.
std::vector<Check> training_checks(Device& device, Communicator& ranks);

inline std::vector<DType> precisions(const Device& device) {
  if (!supports(device, DType::kBf16)) return {DType::kFp32, DType::kFp16};
  return {DType::kFp32, DType::kBf16, DType::kFp16};
}

// Returns the relative error that an op's result may have. A healthy device's rounding stays well below it.
constexpr double bound_of(DType dtype) {
  return dtype == DType::kFp32 ? 1e-4 : dtype == DType::kFp16 ? 4e-3 : 3e-2;
}

// In this Adam step, every coefficient affects the result.
inline constexpr AdamStep kSampleStep{0.5F,   0.125F, 0.9375F, 0.75F, 0.25F,
                                      0.875F, 0.125F, 0.01F,   0.25F, 1.5F};

// Keeps the first error that exceeds its bound, which a NaN always does. If there is none, it keeps the error
// that comes closest.
class WorstError {
 public:
  void add(double error, double bound, std::string_view where) {
    if (!(error_ <= bound_) || error / bound < error_ / bound_) return;
    error_ = error;
    bound_ = bound;
    where_ = where;
  }

  Finding finding() const {
    return {error_ <= bound_, fmt::format("{} is off by {:.1e}, of {:.1e} allowed", where_, error_, bound_)};
  }

 private:
  double error_ = 0;
  double bound_ = 1;
  std::string where_;
};

}  // namespace strain::selftest
