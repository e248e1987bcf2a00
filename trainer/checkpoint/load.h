// Where a model's starting weights come from.
#pragma once

#include <memory>
#include <set>

#include "trainer/models/spec.h"
#include "trainer/tensors/safetensors.h"

namespace strain {

// Throws unless the files hold every tensor of `units` in its shape, with aliases that agree, and nothing
// else but the `unused`.
WeightSource stored_weights(std::shared_ptr<const TensorReader> reader, std::span<const UnitSpec> units,
                            const std::set<std::string>& unused);

// Drawn as the specs say. A value depends on the seed, the tensor's name and the position alone.
WeightSource random_weights(uint64_t seed);

// Whether both are stored, and differ in shape or in a value.
bool stored_tensors_differ(const TensorReader& reader, const std::string& first, const std::string& second);

}  // namespace strain
