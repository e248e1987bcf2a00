#pragma once

#include <string>
#include <utility>
#include <vector>

#include "trainer/models/fields.h"

namespace strain {

// The keys and JSON values of --config_overrides.
using Overrides = std::vector<std::pair<std::string, std::string>>;

bool overrides_key(const Overrides& overrides, const std::string& key);

// Returns a copy of the configuration in which each override takes effect. transformers stores some settings
// twice, or next to values that it derived from them, and those would otherwise win.
Fields with_overrides(const Fields& config, const Overrides& overrides);

}  // namespace strain
