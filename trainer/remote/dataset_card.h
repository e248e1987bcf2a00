// Reads a data set's card, which is the YAML that says which files belong to which configuration and split.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace strain::remote {

struct SplitPatterns {
  std::string name;
  std::vector<std::string> patterns;
};

// One entry of the card's `configs` list.
struct DatasetConfig {
  std::string name = "default";
  bool is_default = false;
  std::string data_dir;
  std::vector<SplitPatterns> splits;  // empty if the splits follow from the file names
  std::string separator;              // the column separator of CSV files, if the card gives one
  std::string unsupported_option;     // any other key that changes how the files are read
};

// Returns the configurations in a README.md's front matter, or in a plain YAML file. Errors call the file
// `shown_name`.
std::vector<DatasetConfig> read_dataset_card(const std::filesystem::path& file,
                                             const std::string& shown_name);

}  // namespace strain::remote
