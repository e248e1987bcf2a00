// Finds a model by its name, and downloads it from the hub or from S3 if necessary.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/io/notify.h"

namespace strain {

// Says which parts of a model to fetch. config.json is required unless only the tokenizer is wanted.
struct ModelParts {
  bool weights = false;
  bool tokenizer = false;
  std::vector<std::string> others;  // more files, which are fetched if they exist
};

struct ModelFolder {
  std::filesystem::path path;
  std::string commit;  // empty for a local folder
};

bool is_s3_url(std::string_view name);

// Throws if the user gave a revision although `name_or_path` is not a name on the hub.
void check_revision(const std::string& name_or_path, const std::string& revision);

// Says what to do if a cached commit lacks an optional file, and it is not known whether the source has it.
enum class Lookup {
  kComplete,    // ask the source
  kTrustCache,  // do without the file, since another rank has just asked
};

// Returns `name_or_path` if it is a local folder. For a hub name or an s3:// prefix, it downloads whatever
// the cache lacks and returns the cached snapshot.
//
// `revision` is a branch, a tag or a commit, and an empty one means main. A cached commit needs no network.
// For an s3:// prefix it can only be a commit that an earlier call returned. If that commit's objects are
// neither cached nor still in the bucket, the result has the current objects and their commit.
ModelFolder fetch_model(const std::string& name_or_path, const ModelParts& parts, const std::string& revision,
                        const Notify& notify, Lookup lookup = Lookup::kComplete);

}  // namespace strain
