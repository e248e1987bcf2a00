#pragma once

#include <span>
#include <string_view>

#include "trainer/models/spec.h"
#include "trainer/ops/weight.h"

namespace strain {

class DropoutKeys;

namespace ops {
struct ExpertLinear;
}

// If a unit has a parameter NAME.untied, that is the head, and NAME is only the embedding.
inline constexpr std::string_view kUntied = ".untied";

// Connects a unit's weights to one run of one block.
struct WeightUse {
  size_t block = 0;
  // The adapters draw their dropout masks from these: the keys of the block's own tokens, and of the source.
  const DropoutKeys *keys = nullptr, *source_keys = nullptr;
  bool trains = false;  // becomes true once the block takes a weight that has a gradient
};

// A view of one unit's weights, from which a block takes them by the names that UnitSpec::add() gave them. A
// lookup compares a dozen short strings.
class Weights {
 public:
  // `weights` has one element for each of the unit's parameters.
  Weights(const UnitSpec& unit, std::span<const Weight> weights) : unit_(&unit), weights_(weights) {}

  // `use` must outlive the result.
  Weights used_in(WeightUse& use) const {
    Weights copy = *this;
    copy.use_ = &use;
    return copy;
  }

  // Throws if the unit has no parameter of that name.
  const Weight& operator[](std::string_view name) const { return take(unit_->index_of(name)); }

  // Returns the parameter NAME together with its adapter and NAME.bias, if the unit has those.
  ops::Linear linear(std::string_view name) const;

  // Like linear(), for a parameter that holds a matrix for each expert.
  ops::ExpertLinear experts(std::string_view name) const;

  // Returns the parameter NAME.bias, and throws if the unit has none.
  const Weight& bias(std::string_view name) const { return take(unit_->index_of(name, ".bias")); }

 private:
  const Weight& take(size_t index) const {
    if (use_ != nullptr && weights_[index].grad.defined()) use_->trains = true;
    return weights_[index];
  }

  ops::Adapter adapter_of(size_t index) const;

  const UnitSpec* unit_;
  std::span<const Weight> weights_;
  WeightUse* use_ = nullptr;
};

}  // namespace strain
