#pragma once

#include <optional>
#include <string>

#include "trainer/hub/snapshot.h"

namespace strain::hub {

enum class Kind { kModel, kDataset, kFiles };

// Where a hub name or an s3:// URL leads; nothing for a local folder. Any other name is refused.
std::optional<Origin> origin_named(const std::string& name, Kind kind);

}  // namespace strain::hub
