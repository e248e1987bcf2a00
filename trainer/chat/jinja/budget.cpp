#include "trainer/chat/jinja/budget.h"

#include <algorithm>
#include <utility>

#include "runtime/error.h"

namespace strain::jinja {
namespace {

// Real templates scan all the messages once per message, so each input value adds many steps to the budget.
constexpr int64_t kBaseSteps = 5'000'000, kStepsPerValue = 10'000, kStepsPerByte = 20;
constexpr int64_t kMaxSteps = 2'000'000'000;
constexpr int64_t kBaseBytes = 128 << 20, kBytesPerValue = 1024, kBytesPerByte = 16;
constexpr int64_t kMaxLevels = 1500;

}  // namespace

Budget::Budget(int64_t input_values, int64_t input_bytes)
    : work_left_(kStepWork * std::min(kMaxSteps, kBaseSteps + kStepsPerValue * input_values +
                                                     kStepsPerByte * input_bytes)),
      bytes_left_(kBaseBytes + kBytesPerValue * input_values + kBytesPerByte * input_bytes),
      levels_left_(kMaxLevels) {
  current_ = this;
}

Budget::~Budget() { current_ = nullptr; }

void Budget::charge_allocation(size_t bytes) {
  if (current_ == nullptr) return;
  if (std::cmp_greater(bytes, current_->bytes_left_)) throw Error("the template needs too much memory");
  charge(bytes + kStepWork);
  current_->bytes_left_ -= static_cast<int64_t>(bytes);
}

void Budget::refund_allocation(size_t bytes) noexcept {
  if (current_ != nullptr) current_->bytes_left_ += static_cast<int64_t>(bytes);
}

void Budget::refuse_work() { throw Error("the template takes too many steps"); }

void Budget::refuse_depth() { throw Error("the template recurses too deeply"); }

}  // namespace strain::jinja
