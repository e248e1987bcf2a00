// A model's parameters, as the engine and the checkpoints see them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/kernels/quantization.h"

namespace strain {

struct QuantizedMatrix;

inline int64_t numel_of(const std::vector<int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

// Describes a tensor whose first dimension counts the experts of a layer. It is [experts, rows, columns], or
// [experts, columns] for biases.
struct ExpertLayout {
  int64_t stacked = 1;      // an expert's rows are this many matrices, one after the other
  int64_t interleaved = 1;  // its columns belong to this many projections, which take turns
  // If a folder may hold the matrices apart, as MODULE.EXPERT.NAME.weight, these are the `stacked` names.
  std::vector<std::string> matrix_names;
  bool saved_apart = false;  // the folders that strain writes hold them in that way
  bool were_layers = false;  // PEFT selects them, and their router, as the linear layers that they once were
};

// Another spelling of a part of a tensor's name.
struct Spelling {
  std::string part, other;
};

// One tensor of a model of transformers.
struct TensorSpec {
  std::string name;
  std::vector<int64_t> shape;
  float mean = 0, deviation = 0;       // the normal distribution from which a new model draws it
  std::vector<std::string> aliases;    // other names under which a folder may hold the same values
  std::vector<float> values;           // if not empty, a new model starts with these instead of random ones
  std::optional<int64_t> padding_row;  // the row that starts as zeros in a new model
  bool by_token = false;               // it has a row for each token, and grows with the vocabulary
  bool may_be_absent = false;          // a folder may lack it, and it then starts as in a new model
  // The folder's own codes and scales for each of the tensor's matrices, if it is to be held as those.
  std::vector<std::shared_ptr<const QuantizedMatrix>> stored_in_4_bits;
  std::optional<ExpertLayout> experts;
  // If this is set, the family's folders spell the name in this way, and transformers renames the tensor.
  std::optional<Spelling> in_folders;

  float cutoff = 0;  // unless 0, a new model's values lie within this many deviations of the mean

  int64_t numel() const { return numel_of(shape); }
};

// The LoRA adapter of a linear layer NAME. Its matrices are the parameters NAME.lora_A and NAME.lora_B, which
// stack one tensor for each of `parts`.
struct AdapterSpec {
  std::vector<size_t> parts;  // the indices of the layer's stacked tensors that are adapted, ascending
  float scale = 1, dropout = 0;
};

inline constexpr std::string_view kLoraA = ".lora_A", kLoraB = ".lora_B";

// What an op takes as one weight. It is one tensor, or several that are stacked along their first dimension
// so that the projections of one input take a single GEMM.
struct ParamSpec {
  std::vector<TensorSpec> tensors;
  bool decay = true;  // false for norms and biases, to which transformers applies no weight decay
  // A constant gets no gradient and no decay, but it is stored and saved with the weights that train.
  bool constant = false;
  // A frozen parameter is in its unit's frozen buffer. It has no gradient, no optimizer state and no place in
  // a checkpoint.
  bool frozen = false;
  bool transposed = false;     // it is a linear layer's or the experts' matrix, stored as [in, out]
  bool reads_encoder = false;  // it is a decoder's linear layer whose input has a row for each source token
  // In transformers, the matrix belongs to a module that is not a linear layer, as most routers' do. It is
  // never quantized, and PEFT adapts it only as one of its target_parameters.
  bool bare = false;
  std::optional<AdapterSpec> adapter;
  std::optional<Quantization> quantization;  // if set, it is a frozen matrix that is held in 4 bits
  std::string name;  // what blocks call it; it is unique within the unit, and no file holds it

  bool trains() const { return !constant && !frozen; }
  bool is_expert_matrix() const { return tensors.front().experts && tensors.front().shape.size() == 3; }
  bool is_lora_matrix() const { return name.ends_with(kLoraA) || name.ends_with(kLoraB); }

  int64_t numel() const {
    int64_t sum = 0;
    for (const TensorSpec& tensor : tensors) sum += tensor.numel();
    return sum;
  }
};

// Parameters that are gathered, reduced and updated together, as one flat buffer.
struct UnitSpec {
  std::vector<ParamSpec> params;
  // A persistent unit stays gathered for the whole pass, and its gradient accumulates in an fp32 buffer. A
  // unit must be persistent if several blocks use it, or if it holds an embedding or the head.
  bool persistent = false;
  // An earlier persistent unit whose blocks all come before this one's, so that the two can take turns with
  // one such buffer.
  std::optional<size_t> shares_gradient_with;

  // Appends a parameter, and returns it. Their order decides the layout of the flat buffer.
  ParamSpec& add(std::string name, ParamSpec param) {
    if (find(name)) throw std::logic_error("a unit has two parameters named \"" + name + '"');
    param.name = std::move(name);
    return params.emplace_back(std::move(param));
  }

  // Returns the index of the parameter whose name is `name` followed by `suffix`.
  std::optional<size_t> find(std::string_view name, std::string_view suffix = {}) const {
    for (size_t i = 0; i < params.size(); ++i) {
      const std::string_view each = params[i].name;
      if (each.starts_with(name) && each.substr(name.size()) == suffix) return i;
    }
    return std::nullopt;
  }

  // Like find(), but it throws if there is no such parameter.
  size_t index_of(std::string_view name, std::string_view suffix = {}) const {
    if (const std::optional<size_t> index = find(name, suffix)) return *index;
    std::string message = "a unit has no parameter named \"";
    message.append(name).append(suffix).append("\"; it has");
    for (const ParamSpec& param : params) message.append(" \"").append(param.name).append("\"");
    throw std::logic_error(message);
  }

  ParamSpec& operator[](std::string_view name) { return params[index_of(name)]; }

  // Returns whether the parameter is the matrix of a linear layer other than the language-model head. Tables
  // are matrices too, but they are in persistent units and have no bias.
  bool is_linear(const ParamSpec& param) const {
    const TensorSpec& first = param.tensors.front();
    return first.shape.size() == 2 && !first.by_token && !first.experts && !param.bare &&
           !param.is_lora_matrix() && (!persistent || find(param.name, ".bias"));
  }
};

inline bool has_adapters(std::span<const UnitSpec> units) {
  for (const UnitSpec& unit : units) {
    for (const ParamSpec& param : unit.params) {
      if (param.adapter) return true;
    }
  }
  return false;
}

// Fills `values` with a tensor's starting values, from element `first` on.
using WeightSource = std::function<void(const TensorSpec& tensor, int64_t first, std::span<float> values)>;

}  // namespace strain
