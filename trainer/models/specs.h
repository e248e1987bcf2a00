// What the families share in reading their configuration and listing their parameters.
#pragma once

#include "trainer/kernels/activation.h"
#include "trainer/models/fields.h"
#include "trainer/models/spec.h"

namespace strain {

// Several times those of the largest models, and small enough that no product of them overflows.
inline constexpr int64_t kMostTokens = 1 << 22, kMostWidth = 1 << 18, kMostHeads = 4096, kMostLayers = 1024,
                         kMostPositions = 1 << 24;

float read_dropout(const Fields& fields, const std::string& key, double fallback);

// The activation that transformers calls `name`. `key` is blamed where strain lacks it.
Activation::Function activation_named(const std::string& name, const Fields& fields, const std::string& key);

// The embedding's row that lookups leave untrained, as transformers has it.
std::optional<int64_t> read_padding(const Fields& fields, int64_t vocabulary_size);

// Refuses a `key` that does not divide `whole`.
int64_t read_divisor(const Fields& fields, const std::string& key, int64_t fallback, int64_t whole);

// NAME.weight
TensorSpec matrix(const std::string& name, int64_t rows, int64_t columns, double deviation);
TensorSpec token_table(const std::string& name, int64_t tokens, int64_t width, double deviation,
                       std::optional<int64_t> padding = {});
ParamSpec norm_weight(const std::string& name, int64_t width);

// NAME.bias for each name, stacked.
ParamSpec biases(const std::vector<std::pair<std::string, int64_t>>& names_and_widths);

// Lets a folder spell `part` of any name as `other`.
void allow_spelling(std::vector<UnitSpec>& units, std::string_view part, std::string_view other);

}  // namespace strain
