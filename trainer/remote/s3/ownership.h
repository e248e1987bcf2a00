// Which objects at a destination a run may replace or remove.
#pragma once

#include <map>
#include <set>
#include <string>

#include "trainer/remote/s3/prefix.h"
#include "trainer/remote/s3/upload.h"

namespace strain::remote {

constexpr size_t kTagDigits = 32;

// A run's id in a form that fits a header and a key.
std::string tag_of(const std::string& run_id);

// The mark for a file that a run uploads. It holds only for that key and size, so a user's copy of the
// object, which S3 makes with the metadata, does not pass for strain's.
std::string mark_for(const Prefix& prefix, const std::string& name, int64_t size_bytes,
                     const std::string& tag, const std::string& sha256);

// What a run may replace besides the objects that it wrote.
struct ReplaceRights {
  bool overwrite = false;                       // all that strain wrote
  std::set<std::string> abandoned_runs;         // what the runs with these tags wrote of an unfinished model
  std::map<std::string, std::string> accepted;  // by name, the ETags of what an earlier check let it replace
};

// The objects of the last listing that belong to a model, all of which an upload replaces or removes. Throws
// if the run may not do that to one of them.
std::map<std::string, StoredObject> replaceable_objects(Prefix& prefix, const Destination& destination,
                                                        const ReplaceRights& rights);

}  // namespace strain::remote
