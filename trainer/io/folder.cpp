#include "trainer/io/folder.h"

#include <algorithm>

#include "runtime/error.h"

namespace strain {

std::vector<std::string> names_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error))
    names.push_back(entry.path().filename());
  if (error) {
    throw Error("{}: cannot list the folder: {}. Check the path and its permissions.", folder.string(),
                error.message());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace strain
