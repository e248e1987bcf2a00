#include "trainer/models/example_flops.h"

#include <algorithm>
#include <unordered_map>

#include "trainer/models/batch.h"

namespace strain {
namespace {

class ExampleFlops {
 public:
  ExampleFlops(const Dimensions& model, const Dataset& data)
      : model_(model), data_(data), per_label_(label_flops(model)) {}

  // The labels are those of one fixed draw, so that an example costs the same in every step.
  double operator()(int64_t record, const BatchShape& shape) {
    return of_shape(shape) + per_label_ * to_real(data_.label_count(record, /*draw=*/0));
  }

 private:
  // A shape holds only the longest length of a packed example. Packing puts sequences of nearly equal lengths
  // together and fills the rest with shorter ones, so it counts as that. This is exact for a pair.
  double of_shape(const BatchShape& shape) {
    if (shape.sequences <= 1) return of_sequence(shape.source.tokens, shape.target.tokens);
    const auto [tokens, longest] = shape.source;
    const int64_t whole = tokens / longest;
    return to_real(whole) * of_sequence(longest, 0) + of_sequence(tokens % longest, 0);
  }

  // The count goes through every layer, and a large step has many sequences of each length.
  double of_sequence(int64_t source, int64_t target) {
    const auto [found, is_new] = known_.try_emplace((target << 32) + source);
    if (is_new) found->second = sequence_flops(model_, source, target);
    return found->second;
  }

  const Dimensions& model_;
  const Dataset& data_;
  double per_label_;
  std::unordered_map<int64_t, double> known_;
};

}  // namespace

double batch_flops(const Dimensions& model, const Batch& batch) {
  int64_t labels = 0;
  for (const Example& example : batch.examples)
    labels += std::ssize(example.target) + std::ssize(example.labels) -
              std::ranges::count(example.labels, kNoLabel);
  double flops = label_flops(model) * to_real(labels);
  for (int64_t i = 0; i < batch.source.sequences.count(); ++i) {
    flops += sequence_flops(model, batch.source.sequences.length(i),
                            batch.target ? batch.target->sequences.length(i) : 0);
  }
  return flops;
}

ExampleCost example_flops(const Dimensions& model, const Dataset& data) { return ExampleFlops(model, data); }

}  // namespace strain
