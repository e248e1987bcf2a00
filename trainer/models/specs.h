// Helpers with which the families read their configuration and list their parameters.
#pragma once

#include "trainer/kernels/activation.h"
#include "trainer/models/fields.h"
#include "trainer/models/spec.h"

namespace strain {

// These limits are several times the sizes of the largest models, and small enough that no product of them
// overflows.
inline constexpr int64_t kMostTokens = 1 << 22, kMostWidth = 1 << 18, kMostHeads = 4096, kMostLayers = 1024,
                         kMostPositions = 1 << 24;

float read_dropout(const Fields& fields, const std::string& key, double fallback);

// Returns the activation that transformers calls `name`. If strain lacks it, the error names `key`.
Activation::Function activation_named(const std::string& name, const Fields& fields, const std::string& key);

// Returns the padding token. As in transformers, lookups give its row of the embedding no gradient.
std::optional<int64_t> read_padding(const Fields& fields, int64_t vocabulary_size);

// Reads an integer, and refuses it unless it divides `whole`.
int64_t read_divisor(const Fields& fields, const std::string& key, int64_t fallback, int64_t whole);

// These three describe the tensor NAME.weight.
TensorSpec matrix(const std::string& name, int64_t rows, int64_t columns, double deviation);
TensorSpec token_table(const std::string& name, int64_t tokens, int64_t width, double deviation,
                       std::optional<int64_t> padding = {});
ParamSpec norm_weight(const std::string& name, int64_t width);

// Stacks the tensors NAME.bias of all the names.
ParamSpec biases(const std::vector<std::pair<std::string, int64_t>>& names_and_widths);

// Adds a layer norm to the unit as `name` and `name`.bias. `path` is the module's name in a folder.
void add_layer_norm(UnitSpec& unit, const std::string& name, const std::string& path, int64_t width);

// Adds aliases, so that a folder may have `other` in place of `part` in any tensor's name.
void allow_spelling(std::vector<UnitSpec>& units, std::string_view part, std::string_view other);

}  // namespace strain
