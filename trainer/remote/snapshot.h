#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "trainer/remote/cache.h"
#include "trainer/remote/fetch.h"
#include "trainer/remote/source.h"

namespace strain::remote {

// One state of a model or data set, as the code that chooses among its files sees it.
struct Snapshot {
  std::filesystem::path folder;
  std::function<bool(const std::string&)> obtain;   // whether that file is now in the folder
  std::function<std::vector<std::string>()> files;  // all that there are, sorted; none if unknown
};

// Obtains the files that it needs. Returns the name of one that is missing, or "" once it has them all.
using Gather = std::function<std::string(const Snapshot&)>;

enum class ContentKind { kModel, kDataset, kFiles };

// Where a name leads.
struct Origin {
  Cache cache;
  ContentKind kind;
  std::function<std::unique_ptr<Source>(const Say&)> open;
  bool is_hub = true;
};

// Makes the snapshot of `revision`, or of main if that is empty, whole by `gather`'s measure. Where the
// source cannot be asked, a whole cached snapshot stands in. Returns the commit, for which the last call of
// `gather` was.
std::string fetch_snapshot(const Origin& origin, const std::string& revision, const Gather& gather,
                           const Say& say, Lookup lookup = Lookup::kComplete);

}  // namespace strain::remote
