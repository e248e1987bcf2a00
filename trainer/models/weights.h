#pragma once

#include <span>
#include <string_view>

#include "trainer/models/spec.h"
#include "trainer/ops/weight.h"

namespace strain {

// A view of one unit's weights, from which a block takes them by the names that UnitSpec::add() gave them. A
// lookup compares a dozen short strings and allocates nothing.
class Weights {
 public:
  // `weights` has one element for each of the unit's parameters.
  Weights(const UnitSpec& unit, std::span<const Weight> weights) : unit_(&unit), weights_(weights) {}

  // Throws if the unit has no parameter of that name.
  const Weight& operator[](std::string_view name) const { return weights_[unit_->index_of(name)]; }

  // Returns the parameter NAME together with NAME.bias, if the unit has that.
  ops::Linear linear(std::string_view name) const {
    const std::optional<size_t> bias = unit_->find(name, ".bias");
    return {(*this)[name], bias ? weights_[*bias] : Weight()};
  }

  // Returns the parameter NAME.bias, and throws if the unit has none.
  const Weight& bias(std::string_view name) const { return weights_[unit_->index_of(name, ".bias")]; }

 private:
  const UnitSpec* unit_;
  std::span<const Weight> weights_;
};

}  // namespace strain
