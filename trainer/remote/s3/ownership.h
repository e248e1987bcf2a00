// Decides which objects at an upload's destination a run may replace or remove.
#pragma once

#include <map>
#include <set>
#include <string>

#include "trainer/remote/s3/prefix.h"
#include "trainer/remote/s3/upload.h"

namespace strain::remote {

constexpr size_t kTagDigits = 32;

// Returns a run's tag, which is a hash of its id that is safe to use in a header and in a key.
std::string tag_of(const std::string& run_id);

// Returns the mark for a file that a run uploads. S3 copies metadata along with an object, so the mark is
// valid only for this key and size. A user's copy is therefore not mistaken for an object that strain wrote.
std::string mark_for(const Prefix& prefix, const std::string& name, int64_t size_bytes,
                     const std::string& tag, const std::string& sha256);

// Says what a run may replace besides the objects that it wrote itself.
struct ReplaceRights {
  bool overwrite = false;                       // anything that strain wrote
  std::set<std::string> abandoned_runs;         // an unfinished model that one of these runs (by tag) wrote
  std::map<std::string, std::string> accepted;  // objects that an earlier check approved, as name to ETag
};

// Returns the objects in the latest listing that belong to a model, all of which an upload will replace or
// remove. Throws if the run may not do that to one of them.
std::map<std::string, StoredObject> replaceable_objects(Prefix& prefix, const Destination& destination,
                                                        const ReplaceRights& rights);

}  // namespace strain::remote
