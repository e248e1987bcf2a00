// Which of a data set's files hold which split, by the rules of the `datasets` library. `name` starts errors.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "trainer/remote/dataset_card.h"

namespace strain::remote {

// Whether the extension is one of records, which strain may or may not read.
bool is_data_file(const std::string& path);

// An empty `wanted` asks for the default.
DatasetConfig choose_config(const std::string& name, const std::vector<DatasetConfig>& configs,
                            const std::string& wanted);

// Those that the configuration lists, or else those that the names of the files show.
std::vector<SplitPatterns> splits_of(const DatasetConfig& config, const std::vector<std::string>& files);

// Those of `files`, which are sorted, that describe a data set which `save_to_disk` wrote. None for any
// other.
std::vector<std::string> saved_descriptions(const std::vector<std::string>& files);

// The splits that those describe, once they are in `folder`, each with its files in their saved order. A lone
// Dataset is "train".
std::vector<SplitPatterns> saved_splits(const std::filesystem::path& folder,
                                        const std::vector<std::string>& descriptions);

struct SplitFiles {
  std::vector<std::string> files;     // in the order in which they are read
  std::vector<std::string> left_out;  // data files in another format than most
};

// `files` are sorted. Throws if the split has none, or none that strain reads as the configuration means.
SplitFiles files_of(const std::string& name, const DatasetConfig& config, const SplitPatterns& split,
                    const std::vector<std::string>& files);

}  // namespace strain::remote
