// A model's parameters, as the engine and the checkpoints see them.
#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace strain {

inline int64_t numel_of(const std::vector<int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

// A tensor of a Hugging Face folder.
struct TensorSpec {
  std::string name;
  std::vector<int64_t> shape;
  float mean = 0, deviation = 0;       // of the normal distribution that a new model draws it from
  std::vector<std::string> aliases;    // other names under which a folder may hold the same values
  std::vector<float> values;           // if not empty, what a new model has in place of random ones
  std::optional<int64_t> padding_row;  // which a new model has as zeros
  bool by_token = false;               // it has a row for each token, and grows with the vocabulary
  bool may_be_absent = false;          // from a folder; it then starts as in a new model

  int64_t numel() const { return numel_of(shape); }
};

// What an op takes as one weight: a tensor, or several stacked along their first dimension, so that
// projections of one input are one matrix product.
struct ParamSpec {
  std::vector<TensorSpec> tensors;
  bool decay = true;    // false for norms and biases, which transformers spares
  bool frozen = false;  // it gets no gradient and no decay, and so never changes
};

// Parameters that are gathered, reduced and updated together, as one flat buffer.
struct UnitSpec {
  std::vector<ParamSpec> params;
  // Its gradient has several terms (tied weights, an embedding, the head's chunks). They add up in an fp32
  // buffer that is open from the start of the forward pass.
  bool tied = false;
};

// Gives a tensor's starting values from element `first` on.
using WeightSource = std::function<void(const TensorSpec& tensor, int64_t first, std::span<float> values)>;

}  // namespace strain
