#pragma once

#include <string>

#include "trainer/remote/snapshot.h"

namespace strain::remote {

// Downloads the files that `gather` asks for into the cache's snapshot of `commit`, which the source must
// have resolved. Throws if a required file is missing.
void download_snapshot(const Cache& cache, ContentKind kind, Source& source, const std::string& commit,
                       const Gather& gather, const Notify& notify);

}  // namespace strain::remote
