#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "trainer/remote/fetch.h"

namespace strain {

// Says which splits the caller wants.
struct DatasetSplits {
  bool train = true;
  bool validation = true;
};

// The files of each split, in the order in which `datasets` reads them.
struct DatasetFiles {
  std::vector<std::filesystem::path> train;
  std::vector<std::filesystem::path> validation;
  std::string commit;  // empty for a local folder
};

// Returns the files of a data set, which is a local folder, a hub name or an s3:// prefix. The cache and
// `revision` work as in fetch_model. An empty `config` selects the default configuration. Throws if the first
// of the wanted splits does not exist.
DatasetFiles fetch_dataset(const std::string& name_or_path, const std::string& config, DatasetSplits wanted,
                           const std::string& revision, const Notify& notify);

struct DataFiles {
  std::vector<std::filesystem::path> files;  // sorted; at least one
  std::string commit;
};

// Returns cached copies of the objects that an s3:// URL names. The URL is one object, a prefix with data
// files under it, or a glob pattern.
DataFiles fetch_data_files(const std::string& url, const std::string& revision, const Notify& notify);

}  // namespace strain
