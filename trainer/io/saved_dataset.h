// Reads the folders that `save_to_disk` of the datasets library writes.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace strain {

// A Dataset's folder has the first two files. A DatasetDict's folder has the third, and one Dataset folder
// for each split.
inline constexpr const char* kDatasetStateFile = "state.json";
inline constexpr const char* kDatasetInfoFile = "dataset_info.json";
inline constexpr const char* kDatasetDictFile = "dataset_dict.json";

// Returns the names of a Dataset's Arrow files, in the order of its rows. The folder may hold other Arrow
// files that are not part of it, such as those that `map` leaves there.
std::vector<std::string> read_saved_shards(const std::filesystem::path& state_file);

// Returns the names of a DatasetDict's splits.
std::vector<std::string> read_saved_splits(const std::filesystem::path& dict_file);

}  // namespace strain
