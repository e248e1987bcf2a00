#include "trainer/io/saved_dataset.h"

#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/io/json_file.h"

namespace strain {
namespace {

// Returns the items of the list `key`, or the `field` of each item unless that is null. Each must be a plain
// name within the folder.
std::vector<std::string> read_saved_names(const std::filesystem::path& file, const char* key,
                                          const char* field) {
  const auto refusal = [&] {
    return Error("{}: \"{}\" is not a list of names within the folder. Save the data set again.",
                 file.string(), key);
  };
  nlohmann::json description = read_json_object(file, "the description of a saved data set");
  if (!description[key].is_array()) throw refusal();
  std::vector<std::string> names;
  for (nlohmann::json& item : description[key]) {
    const nlohmann::json& value = field != nullptr && item.is_object() ? item[field] : item;
    const std::string name = value.is_string() ? value.get<std::string>() : "";
    if (name.empty() || name == ".." || name.find_first_of({'/', '\0'}) != std::string::npos) throw refusal();
    names.push_back(name);
  }
  return names;
}

}  // namespace

std::vector<std::string> read_saved_shards(const std::filesystem::path& state_file) {
  return read_saved_names(state_file, "_data_files", "filename");
}

std::vector<std::string> read_saved_splits(const std::filesystem::path& dict_file) {
  return read_saved_names(dict_file, "splits", nullptr);
}

}  // namespace strain
