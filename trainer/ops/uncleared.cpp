#include "trainer/ops/uncleared.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>

namespace strain::ops {
namespace {

thread_local std::vector<at::Tensor> uncleared;

// Removes the matrix in which `view` starts from the list, and returns it. It is undefined if there is none.
at::Tensor take_uncleared(const at::Tensor& view) {
  const auto found = std::ranges::find_if(uncleared, [&](const at::Tensor& matrix) {
    const auto first = reinterpret_cast<uintptr_t>(matrix.const_data_ptr());
    const auto start = reinterpret_cast<uintptr_t>(view.const_data_ptr());
    return first <= start && start < first + matrix.nbytes();
  });
  if (found == uncleared.end()) return {};
  at::Tensor matrix = std::move(*found);
  uncleared.erase(found);
  return matrix;
}

}  // namespace

void with_uncleared(std::vector<at::Tensor> gradients, const std::function<void()>& write) {
  TORCH_INTERNAL_ASSERT(uncleared.empty());
  uncleared = std::move(gradients);
  const auto forget = c10::make_scope_exit([] { uncleared.clear(); });
  write();
  for (const at::Tensor& matrix : uncleared) matrix.zero_();
}

bool must_overwrite(const at::Tensor& gradient) {
  const at::Tensor matrix = take_uncleared(gradient);
  if (!matrix.defined()) return false;
  if (matrix.numel() == gradient.numel()) return true;
  matrix.zero_();
  return false;
}

void prepare_to_add(const at::Tensor& gradient) {
  if (must_overwrite(gradient)) gradient.zero_();
}

void overwrite_gradient(const at::Tensor& gradient, const at::Tensor& values) {
  static_cast<void>(must_overwrite(gradient));
  gradient.copy_(values);
}

}  // namespace strain::ops
