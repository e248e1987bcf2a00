#pragma once

#include <optional>
#include <string>

#include "trainer/remote/snapshot.h"

namespace strain::remote {

// Where a hub name or an s3:// URL leads; nothing for a local folder. Any other name is refused, and so is a
// revision that the name cannot have.
std::optional<Origin> origin_named(const std::string& name, ContentKind kind, const std::string& revision);

// For a name that is a local folder or an s3:// URL.
[[noreturn]] void refuse_revision(const std::string& name, const std::string& revision);

}  // namespace strain::remote
