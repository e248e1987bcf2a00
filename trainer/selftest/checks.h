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

// A wrong value is a finding and no exception, so that the ranks stay in step.
struct Finding {
  bool holds;
  std::string detail;
};

struct Check {
  std::string name;
  std::function<Finding()> run;
};

// Each collective's exact result in every dtype and at odd sizes, and then its time.
std::vector<Check> collective_checks(Device& device, Communicator& ranks);

// The same in bf16 for shards above 2 GiB, which every rank must have room for.
Finding check_huge_shards(Device& device, Communicator& ranks);

// The optimizer's kernels, and each op with its gradients, against their definitions in fp64 on the host.
std::vector<Check> kernel_checks(Device& device);
std::vector<Check> op_checks(Device& device);
std::vector<Check> long_attention_checks(Device& device);

// Tiny models, trained by all ranks under several plans, against one unsharded rank on the host.
std::vector<Check> training_checks(Device& device, Communicator& ranks);

inline std::vector<DType> precisions(const Device& device) {
  if (!supports(device, DType::kBf16)) return {DType::kFp32, DType::kFp16};
  return {DType::kFp32, DType::kBf16, DType::kFp16};
}

// For an op's result, relatively. A sound device's roundings take a fraction of it.
constexpr double bound_of(DType dtype) {
  return dtype == DType::kFp32 ? 1e-4 : dtype == DType::kFp16 ? 4e-3 : 3e-2;
}

// Every term of it counts.
inline constexpr AdamStep kSampleStep{0.5F,   0.125F, 0.9375F, 0.75F, 0.25F,
                                      0.875F, 0.125F, 0.01F,   0.25F, 1.5F};

// Keeps the first error that is past its bound, as a NaN always is, or else the one that comes closest.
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
