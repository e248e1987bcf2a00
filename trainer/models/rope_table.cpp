#include "trainer/models/rope_table.h"

#include <ATen/ops/stack.h>

namespace strain {

at::Tensor rope_table(const Rope& rope, const Scope& scope) {
  const at::Tensor& positions = scope.tokens().positions();
  const at::Tensor angles =
      positions.to(at::kFloat).outer(upload(rope.frequencies(scope.max_length()), positions.device()));
  return at::stack({angles.cos(), angles.sin()}).mul_(rope.amplitude());
}

}  // namespace strain
