#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "trainer/remote/fetch.h"

namespace strain {

// Which are wanted.
struct DatasetSplits {
  bool train = true;
  bool validation = true;
};

// In the order in which `datasets` reads them.
struct DatasetFiles {
  std::vector<std::filesystem::path> train;
  std::vector<std::filesystem::path> validation;
  std::string commit;  // empty for a local folder
};

// The files of a data set: a local folder, or else a hub name or an s3:// prefix, with the cache and the
// `revision` of fetch_model. An empty `config` asks for the default. The first of the wanted splits must
// exist.
DatasetFiles fetch_dataset(const std::string& name_or_path, const std::string& config, DatasetSplits wanted,
                           const std::string& revision, const Say& say);

struct DataFiles {
  std::vector<std::filesystem::path> files;  // sorted; at least one
  std::string commit;
};

// Cached copies of the object that an s3:// URL names, or else of the data files under that prefix or the
// objects that match that glob.
DataFiles fetch_data_files(const std::string& url, const std::string& revision, const Say& say);

}  // namespace strain
