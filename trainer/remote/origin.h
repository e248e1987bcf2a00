#pragma once

#include <optional>
#include <string>

#include "trainer/remote/snapshot.h"

namespace strain::remote {

// Returns the origin of a hub name or an s3:// URL, or nothing for a local folder. Throws for any other name,
// and for a revision that this kind of name cannot have.
std::optional<Origin> origin_named(const std::string& name, ContentKind kind, const std::string& revision);

// Throws the error for a revision that was given with a local folder or an s3:// URL.
[[noreturn]] void refuse_revision(const std::string& name, const std::string& revision);

}  // namespace strain::remote
