#include "trainer/ops/routing.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>

namespace strain::ops {

// The groups' ends come from a search, because bincount() would wait for the device.
Routing route(const at::Tensor& probabilities, int64_t chosen, bool normalizes, at::ScalarType type) {
  const auto [top, experts] = probabilities.topk(chosen, 1);
  const auto [sorted, choice_of_row] = experts.flatten().to(at::kInt).sort(/*stable=*/true, 0);
  const at::Tensor ends = at::searchsorted(sorted, at::arange(probabilities.size(1), sorted.options()),
                                           /*out_int32=*/true, /*right=*/true);
  const at::Tensor rows = at::arange(experts.numel(), experts.options());
  return {.experts = experts,
          .weights = normalizes ? top.div(top.sum(1, /*keepdim=*/true)) : top,
          .choice_of_row = choice_of_row,
          .token_of_row = choice_of_row.div(chosen, "floor"),
          .row_of_choice = rows.new_empty(rows.sizes()).scatter_(0, choice_of_row, rows),
          .groups = Groups(ends, type)};
}

}  // namespace strain::ops
