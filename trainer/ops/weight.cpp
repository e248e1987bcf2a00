#include "trainer/ops/weight.h"

namespace strain {

Weight Weight::unpadded() const {
  TORCH_INTERNAL_ASSERT(rows.size() <= 2 && columns.size() <= 2, "a stack has padding between its tensors");
  const auto narrowed = [&](at::Tensor view) {
    if (view.defined() && !rows.empty()) view = view.narrow(0, 0, rows[0]);
    if (view.defined() && !columns.empty()) view = view.narrow(1, 0, columns[0]);
    return view;
  };
  return {narrowed(value), narrowed(grad), accumulates};
}

}  // namespace strain
