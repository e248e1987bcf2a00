#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "trainer/hub/cache.h"
#include "trainer/hub/hub.h"
#include "trainer/hub/source.h"

namespace strain::hub {

// One state of a model or data set, as the code that chooses among its files sees it.
struct Snapshot {
  std::filesystem::path folder;
  std::function<bool(const std::string&)> obtain;   // whether that file is now in the folder
  std::function<std::vector<std::string>()> files;  // all that there are, sorted; none if unknown
};

// Obtains the files that it needs. Returns the name of one that is missing, or "" once it has them all.
using Gather = std::function<std::string(const Snapshot&)>;

// Where a name leads.
struct Origin {
  Cache cache;
  std::function<std::unique_ptr<Source>()> open;
  bool is_hub = true;
};

// Makes the snapshot of `commit`, or of the newest if that is empty, whole by `gather`'s measure. A given
// commit that is cached needs no network, and where the newest cannot be had, a whole cached one stands in.
// Returns the commit, for which the last call of `gather` was.
std::string fetch_snapshot(const Origin& origin, const std::string& commit, const Gather& gather,
                           const Say& say);

}  // namespace strain::hub
