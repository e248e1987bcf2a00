#include "trainer/models/rope_table.h"

#include <ATen/ops/stack.h>

namespace strain {

namespace {

// Returns [pairs], or [rows, pairs]. As in transformers, the longest sequence decides for a whole batch in
// training. In generation, a text must not depend on the other prompts, so each sequence decides for itself.
at::Tensor frequencies_for(const Rope& rope, const Scope& scope, at::Device device) {
  const int64_t longest = scope.max_length(), limit = rope.longest_short_sequence().value_or(longest);
  at::Tensor of_longest = upload(rope.frequencies(longest), device);
  if (scope.batch().cache == nullptr || longest <= limit) return of_longest;
  std::vector<int64_t> is_long;
  for (int64_t i = 0; i < scope.keys().count(); ++i)
    is_long.insert(is_long.end(), scope.tokens().sequences.length(i), scope.keys().length(i) > limit ? 1 : 0);
  return at::stack({upload(rope.frequencies(limit), device), of_longest})
      .index_select(0, upload(is_long, device));
}

}  // namespace

at::Tensor rope_table(const Rope& rope, const Scope& scope) {
  const at::Tensor& positions = scope.tokens().positions();
  const at::Tensor angles =
      positions.to(at::kFloat).unsqueeze(1).mul(frequencies_for(rope, scope, positions.device()));
  return at::stack({angles.cos(), angles.sin()}).mul_(rope.amplitude());
}

}  // namespace strain
