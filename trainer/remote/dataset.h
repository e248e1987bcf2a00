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
  std::string train_name = "train";
  std::string validation_name;  // if empty, the split may have any of its usual names
  bool accepts_test = false;    // whether "test" is the last of those names
  // As in load_dataset, these replace the layout that the card gives. The patterns are for the training
  // split.
  std::string data_dir;
  std::vector<std::string> data_files;
  std::string place;  // where a mixture describes the data set, for errors
};

// The files of each split, in the order in which `datasets` reads them.
struct DatasetFiles {
  std::vector<std::filesystem::path> train;
  std::vector<std::filesystem::path> validation;
  std::string commit;  // empty for a local folder
  std::string validation_name;
};

// Returns the files of a data set, which is a local folder, a hub name or an s3:// prefix. The cache and
// `revision` work as in fetch_model. An empty `config` selects the default configuration. Throws if the first
// of the wanted splits does not exist, or a wanted split with a `validation_name`.
DatasetFiles fetch_dataset(const std::string& name_or_path, const std::string& config,
                           const DatasetSplits& wanted, const std::string& revision, const Notify& notify);

struct DataFiles {
  std::vector<std::filesystem::path> files;  // sorted; at least one
  std::string commit;
};

// Returns cached copies of the objects that an s3:// URL names. The URL is one object, a prefix with data
// files under it, or a glob pattern.
DataFiles fetch_data_files(const std::string& url, const std::string& revision, const Notify& notify);

}  // namespace strain
