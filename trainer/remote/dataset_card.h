#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace strain::remote {

struct SplitPatterns {
  std::string name;
  std::vector<std::string> patterns;
};

// An entry of `configs`.
struct DatasetConfig {
  std::string name = "default";
  bool is_default = false;
  std::string data_dir;
  std::vector<SplitPatterns> splits;  // none: the names of the files tell
  std::string separator;              // of a table's columns, if it is given
  std::string unsupported_option;     // any other key that changes how the files are read
};

// The configurations in the YAML at the head of a README.md, or in a file that is all YAML. Errors start with
// `shown_name`.
std::vector<DatasetConfig> read_dataset_card(const std::filesystem::path& file,
                                             const std::string& shown_name);

}  // namespace strain::remote
