// Reads the three ways in which a recipe describes a mixture of data sets: TRL's "datasets", and the
// Alignment Handbook's "dataset_mixture" and its older "dataset_mixer".
#pragma once

#include <span>

#include "trainer/config/yaml.h"
#include "trainer/data/mixture.h"

namespace strain::config {

inline constexpr const char* kMixtureKeys =
    "datasets test_split_size dataset_mixture dataset_mixer dataset_splits dataset_configs";

// `entries` are the recipe's values for those of kMixtureKeys that it has; there is at least one. The result
// has at least one part. Errors start with `file` and the line.
Mixture read_mixture(std::span<const YamlNode* const> entries, const std::string& file);

}  // namespace strain::config
