// Decides which of a data set's files belong to which split, by the rules of the `datasets` library. The
// parameter `name` is the data set's name in errors.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "trainer/remote/dataset_card.h"

namespace strain::remote {

// Returns whether the file has the extension of a data format, even one that strain cannot read.
bool is_data_file(const std::string& path);

// Returns the configuration called `wanted`, or the default one if that is empty.
DatasetConfig choose_config(const std::string& name, const std::vector<DatasetConfig>& configs,
                            const std::string& wanted);

// Returns the splits that the configuration lists, or else those that the file names suggest.
std::vector<SplitPatterns> splits_of(const DatasetConfig& config, const std::vector<std::string>& files);

// If `save_to_disk` wrote the data set, returns the JSON files that describe it, and otherwise none. `files`
// must be sorted.
std::vector<std::string> saved_descriptions(const std::vector<std::string>& files);

// Returns the splits that those JSON files describe, each with its files in their saved order. The JSON files
// must already be in `folder`. A single Dataset is called "train".
std::vector<SplitPatterns> saved_splits(const std::filesystem::path& folder,
                                        const std::vector<std::string>& descriptions);

struct SplitFiles {
  std::vector<std::string> files;     // in the order in which they are read
  std::vector<std::string> left_out;  // data files whose format differs from that of most
};

// Returns a split's files out of `files`, which must be sorted. Throws if there are none, or if strain cannot
// read them as the configuration says.
SplitFiles files_of(const std::string& name, const DatasetConfig& config, const SplitPatterns& split,
                    const std::vector<std::string>& files);

}  // namespace strain::remote
