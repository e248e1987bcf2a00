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

// One commit of a model or data set, as a Gather function sees it.
struct Snapshot {
  std::filesystem::path folder;
  std::function<bool(const std::string&)> obtain;   // fetches a file; returns whether it is now in `folder`
  std::function<std::vector<std::string>()> files;  // lists all files, sorted; empty if they are unknown
};

// A function that obtains the files that its caller needs from a snapshot. It returns the name of a required
// file that is missing, or "" if it got them all. It may be called several times, for the cache and for the
// source.
using Gather = std::function<std::string(const Snapshot&)>;

enum class ContentKind { kModel, kDataset, kFiles };

// The remote place that a name refers to, together with its cache folder.
struct Origin {
  Cache cache;
  ContentKind kind;
  std::function<std::unique_ptr<Source>(const Notify&)> open;
  bool is_hub = true;
};

// Ensures that the cached snapshot of `revision`, or of main if that is empty, has all that `gather` asks
// for. If the source is unavailable, it uses a complete cached snapshot instead. Returns the commit, which is
// also the one that `gather` saw in its last call.
std::string fetch_snapshot(const Origin& origin, const std::string& revision, const Gather& gather,
                           const Notify& notify, Lookup lookup = Lookup::kComplete);

}  // namespace strain::remote
