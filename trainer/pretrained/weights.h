// Where a model's starting weights come from.
#pragma once

#include <memory>
#include <set>

#include "trainer/formats/tensor_reader.h"
#include "trainer/models/spec.h"

namespace strain {

bool all_finite(std::span<const float> values);

// Returns the key from which the values of the tensor `name` are drawn.
uint64_t key_of_tensor(uint64_t seed, std::string_view name);

// Returns weights that are drawn as each TensorSpec says. A value depends only on the seed, the tensor's name
// and the position.
WeightSource random_weights(uint64_t seed);

struct StoredWeights {
  WeightSource source;
  std::vector<std::string> notes;  // for the user: tensors that were left out, and those that start afresh
  std::set<std::string> absent;    // the tensors that start afresh
};

struct WeightLoadOptions {
  std::set<std::string> unused;  // tensors that the files may hold and the model does not need
  // If the vocabulary has grown, this is its size in the files. The new tokens' rows are the mean of the old.
  std::optional<int64_t> stored_tokens;
  uint64_t seed = 0;  // for tensors that may be absent
};

// Throws unless the files hold every tensor of `units` in its shape, with aliases that agree, and nothing
// else.
StoredWeights stored_weights(std::shared_ptr<const TensorReader> reader, std::span<const UnitSpec> units,
                             const WeightLoadOptions& options);

// Returns the number of tokens that the files have rows for, if that is fewer than `units` have.
std::optional<int64_t> fewer_stored_tokens(const TensorReader& reader, std::span<const UnitSpec> units);

// Whether both tensors are stored, and differ in shape or in a value.
bool stored_tensors_differ(const TensorReader& reader, const std::string& first, const std::string& second);

}  // namespace strain
