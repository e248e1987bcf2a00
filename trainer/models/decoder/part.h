// The parts from which a decoder's layers are built.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "trainer/models/costs/part_cost.h"
#include "trainer/models/scope.h"

namespace strain::decoder {

// A value that several layers read besides the hidden states, such as a table of RoPE's angles.
struct SharedValue {
  at::Tensor tensor;
  size_t block;  // the block that made it
};

// What a part has to work with in one run of its layer.
struct LayerContext {
  Scope& scope;
  Weights weights;
  std::map<std::string, SharedValue> shared;  // the values that the layer's parts name in inputs()
  at::Tensor output;                          // the part that has an output() leaves it here
  // Set while the layer's last part runs, if its result goes straight into the residual sum. A part that
  // computes something from another part's result must clear it first.
  bool ends_layer = false;

  ops::Recomputing recomputing() const { return scope.recomputing(ends_layer); }
};

// Adds parameters to a layer's unit, and gives their tensors the names that they have in a folder.
struct LayerParameters {
  using Outputs = std::vector<std::pair<std::string, int64_t>>;

  UnitSpec& unit;
  std::string path;  // such as "model.layers.3."
  double deviation;  // of a new model's matrices

  // Adds the linear layer `name`. It stacks the modules in `outputs`, each of which has a path and a size.
  void add_linear(const std::string& name, Outputs outputs, int64_t in, bool biased = false) const;
};

// RMSNorm.
struct Norm {
  float epsilon = 0;
  float offset = 0;  // is added to the weight; Gemma stores its weights less 1

  // Adds the weight of the module at `path`, and calls it by that path.
  void add_to(const LayerParameters& layer, const std::string& path, int64_t width) const;

  // Normalizes each run of `width` columns on its own. `weight` may be empty, and then counts as ones.
  at::Tensor operator()(const at::Tensor& x, const Weight& weight, std::optional<int64_t> width = {}) const;
};

// Holds a copy of any struct that has these members:
//   void add_parameters(const LayerParameters&) const;
//   at::Tensor forward(const at::Tensor& x, LayerContext&) const;    from [rows, hidden size] to the same
//   LayerCost cost() const;
// It may also have these two:
//   std::vector<std::string> inputs() const;    the names of the shared values that it reads
//   std::string output() const;                 the name of a value that it shares with later layers, or ""
struct Part {
  template <class Description>
  requires requires(const Description& part) { part.cost(); }
  Part(const Description& part)  // NOLINT(google-explicit-constructor): families list their parts directly
      : add_parameters([part](const LayerParameters& layer) { part.add_parameters(layer); }),
        forward([part](const at::Tensor& x, LayerContext& context) { return part.forward(x, context); }),
        cost(part.cost()) {
    if constexpr (requires { part.inputs(); }) inputs = part.inputs();
    if constexpr (requires { part.output(); }) output = part.output();
  }

  std::function<void(const LayerParameters&)> add_parameters;
  std::function<at::Tensor(const at::Tensor&, LayerContext&)> forward;
  LayerCost cost;
  std::vector<std::string> inputs;
  std::string output;
};

}  // namespace strain::decoder
