// Lists the parameters of a mixture of experts.
#pragma once

#include "trainer/models/spec.h"

namespace strain {

// How a family's models and folders hold their experts.
struct ExpertStorage {
  // The names of an expert's matrices in folders that hold them apart. They are empty if no folder does.
  std::string gate, up, down;
  bool saved_apart = false;
  bool were_layers = false;            // see ExpertLayout
  std::optional<Spelling> in_folders;  // see TensorSpec
  // The matrices are [in, out], and the gate's and the up projection's outputs take turns. Otherwise they are
  // [out, in], and all of the gate's outputs come first.
  bool transposed = false;
  bool biased = false;
};

struct ExpertShape {
  int64_t count, hidden, width;
};

// Adds the parameters NAME.gate_up and NAME.down, and their biases if there are any. Weights::experts()
// returns them. `path` is the module in transformers' model, such as "model.layers.0.mlp.experts".
void add_experts(UnitSpec& unit, const std::string& name, const std::string& path, const ExpertShape& shape,
                 const ExpertStorage& storage, double deviation);

// Describes PATH.weight, [experts, hidden], of a router that is no linear layer in transformers. Take it with
// Weights::linear(), since it may have an adapter.
ParamSpec router_matrix(const std::string& path, const ExpertShape& shape, const ExpertStorage& storage,
                        double deviation);

}  // namespace strain
