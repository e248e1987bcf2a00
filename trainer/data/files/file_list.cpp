#include "trainer/data/files/file_list.h"

#include <glob.h>

#include <algorithm>
#include <memory>

#include "runtime/error.h"
#include "trainer/io/input_file.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> matches(const std::string& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  glob(pattern.c_str(), GLOB_BRACE | GLOB_NOSORT | GLOB_MARK, nullptr, &found);
  std::vector<std::string> names(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::erase_if(names, [](const std::string& name) { return name.ends_with('/'); });
  if (names.empty()) throw Error("{}: no data file matches this pattern. Check the path.", pattern);
  std::ranges::sort(names);
  return names;
}

}  // namespace

std::vector<fs::path> list_files(std::span<const std::string> names) {
  std::vector<fs::path> files;
  for (const std::string& name : names) {
    if (is_present(name) || name.find_first_of("*?[{") == std::string::npos) {
      files.emplace_back(name);
    } else if (name.find("**") != std::string::npos) {
      throw Error("{}: a pattern cannot have **. Write */ for each level of folders.", name);
    } else {
      std::ranges::copy(matches(name), std::back_inserter(files));
    }
  }
  for (const fs::path& file : files) {
    std::error_code ignored;
    if (fs::is_directory(file, ignored)) {
      throw Error(
          "{0}: cannot read the data file: it is a folder. Give a pattern such as '{1}', or --dataset_name.",
          file.string(), (file / "*.jsonl").string());
    }
    if (fs::is_other(file, ignored)) {
      throw Error(
          "{}: cannot read the data file: it is a pipe or a device, and data is read more than once. Save "
          "it to a file.",
          file.string());
    }
  }
  return files;
}

}  // namespace strain
