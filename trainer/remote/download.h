#pragma once

#include <string>

#include "trainer/remote/snapshot.h"

namespace strain::remote {

// Fills the cache's snapshot of `commit`, which the source has resolved, with the files that `gather` asks
// for. Throws if one that it needs is missing.
void download_snapshot(const Cache& cache, ContentKind kind, Source& source, const std::string& commit,
                       const Gather& gather, const Say& say);

}  // namespace strain::remote
