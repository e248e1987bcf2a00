// The settings of an adapter, as runs.jsonl records them and as a resumed run compares them.
#pragma once

#include <nlohmann/json.hpp>

#include "trainer/checkpoint/manifest.h"
#include "trainer/pretrained/pretrained.h"

namespace strain {

nlohmann::ordered_json recorded_adapter(const AdapterFlags& flags);

// Returns nothing for a run that trains all weights.
std::vector<ComparedSetting> settings_of_adapter(const Pretrained& pretrained);

}  // namespace strain
