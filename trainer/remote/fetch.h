#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace strain {

// Receives lines for the user.
using Say = std::function<void(std::string_view)>;

// What is wanted of a model. Its config.json always is, unless just the tokenizer is wanted.
struct ModelParts {
  bool weights = false;
  bool tokenizer = false;
  std::vector<std::string> others;  // fetched where they exist
};

struct ModelFolder {
  std::filesystem::path path;
  std::string commit;  // empty for a local folder
};

bool is_s3_url(std::string_view name);

// For a revision that the user gave: throws if there is one, and `name_or_path` is not a name on the hub.
void check_revision(const std::string& name_or_path, const std::string& revision);

// What to do when a commit is cached, but it is not known whether it has an optional file that the cache
// lacks.
enum class Lookup {
  kComplete,    // ask the source
  kTrustCache,  // go without it, since another rank has just asked
};

// The folder that `name_or_path` is, or else the cached snapshot of that hub name or s3:// prefix, with what
// was missing downloaded. `revision` is a branch, a tag or a commit; an empty one is the newest of main. A
// commit that is cached needs no network. An s3:// prefix takes only the commit of an earlier result, and
// gives its present objects, with their own commit, if those of that one are neither cached nor still there.
ModelFolder fetch_model(const std::string& name_or_path, const ModelParts& parts, const std::string& revision,
                        const Say& say, Lookup lookup = Lookup::kComplete);

}  // namespace strain
