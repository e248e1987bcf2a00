#include "trainer/data/files/file_list.h"

#include <glob.h>

#include <algorithm>
#include <memory>

#include "runtime/error.h"
#include "trainer/data/files/column_names.h"
#include "trainer/io/input_file.h"
#include "trainer/io/saved_dataset.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

bool is_saved_dataset(const fs::path& folder) {
  return (is_present(folder / kDatasetStateFile) && is_present(folder / kDatasetInfoFile)) ||
         is_present(folder / kDatasetDictFile);
}

std::vector<std::string> matches(const std::string& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  glob(pattern.c_str(), GLOB_BRACE | GLOB_NOSORT | GLOB_MARK, nullptr, &found);
  std::vector<std::string> names(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::erase_if(names,
                [](const std::string& name) { return name.ends_with('/') && !is_saved_dataset(name); });
  if (names.empty()) throw Error("{}: no data file matches this pattern. Check the path.", pattern);
  std::ranges::sort(names);
  return names;
}

// Returns the split's subfolder if this is a DatasetDict, and otherwise the folder itself.
fs::path folder_of_split(const fs::path& folder, std::string_view split) {
  if (!is_present(folder / kDatasetDictFile)) return folder;
  const std::vector<std::string> splits = read_saved_splits(folder / kDatasetDictFile);
  if (std::ranges::count(splits, split) > 0) return folder / split;
  throw Error("{}: the saved data set has {}the splits {}. Name the folder of one of them.", folder.string(),
              split.empty() ? "" : fmt::format("no split {}, only ", in_quotes(split)), listed(splits));
}

void add_files(const fs::path& path, std::string_view split, std::vector<fs::path>& files) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::is_other(status)) {
    throw Error(
        "{}: cannot read the data file: it is a pipe or a device, and data is read more than once. Save it "
        "to a file.",
        path.string());
  }
  if (!fs::is_directory(status)) return files.push_back(path);
  if (!is_saved_dataset(path)) {
    throw Error(
        "{0}: cannot read the data file: it is a folder. Give a pattern such as '{1}', or --dataset_name.",
        path.string(), (path / "*.jsonl").string());
  }
  const fs::path folder = folder_of_split(path, split);
  const std::vector<std::string> shards = read_saved_shards(folder / kDatasetStateFile);
  if (shards.empty()) throw Error("{}: the saved data set has no records. Check the path.", folder.string());
  for (const std::string& shard : shards) files.push_back(folder / shard);
}

}  // namespace

std::vector<fs::path> list_files(std::span<const std::string> names, std::string_view split) {
  std::vector<fs::path> files;
  for (const std::string& name : names) {
    const auto check_count = [&](size_t count) {
      if (count <= kMaxDataFiles) return;
      throw Error("{}: this brings the total to more than {} data files. Join them into fewer files.", name,
                  kMaxDataFiles);
    };
    const bool is_pattern = !is_present(name) && name.find_first_of("*?[{") != std::string::npos;
    if (is_pattern && name.find("**") != std::string::npos) {
      throw Error("{}: a pattern cannot have **. Write */ for each level of folders.", name);
    }
    const std::vector<std::string> paths = is_pattern ? matches(name) : std::vector{name};
    check_count(files.size() + paths.size());
    for (const std::string& path : paths) {
      add_files(path, split, files);
      check_count(files.size());
    }
  }
  return files;
}

}  // namespace strain
