// A model's parameters, as the engine and the checkpoints see them.
#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace strain {

inline int64_t numel_of(const std::vector<int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

// One tensor of a Hugging Face folder.
struct TensorSpec {
  std::string name;
  std::vector<int64_t> shape;
  float mean = 0, deviation = 0;       // the normal distribution from which a new model draws it
  std::vector<std::string> aliases;    // other names under which a folder may hold the same values
  std::vector<float> values;           // if not empty, a new model starts with these instead of random ones
  std::optional<int64_t> padding_row;  // the row that starts as zeros in a new model
  bool by_token = false;               // it has a row for each token, and grows with the vocabulary
  bool may_be_absent = false;          // a folder may lack it, and it then starts as in a new model

  int64_t numel() const { return numel_of(shape); }
};

// What an op takes as one weight. It is one tensor, or several that are stacked along their first dimension
// so that the projections of one input take a single GEMM.
struct ParamSpec {
  std::vector<TensorSpec> tensors;
  bool decay = true;    // false for norms and biases, to which transformers applies no weight decay
  bool frozen = false;  // it gets no gradient and no decay, and so never changes
  std::string name;     // what blocks call it; it is unique within the unit, and no file holds it
};

// Parameters that are gathered, reduced and updated together, as one flat buffer.
struct UnitSpec {
  std::vector<ParamSpec> params;
  // A persistent unit stays gathered for the whole pass, and its gradient accumulates in an fp32 buffer that
  // is cleared before the forward pass. A unit must be persistent if several blocks use it, or if it holds an
  // embedding or the head.
  bool persistent = false;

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
};

// Fills `values` with a tensor's starting values, from element `first` on.
using WeightSource = std::function<void(const TensorSpec& tensor, int64_t first, std::span<float> values)>;

}  // namespace strain
