#include "trainer/remote/glob.h"

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <vector>

namespace strain::remote {
namespace {

using Names = std::vector<std::string>;

Names parts_of(std::string_view path) {
  Names names;
  for (size_t start = 0, end = 0; start < path.size(); start = end + 1) {
    end = std::min(path.find('/', start), path.size());
    const std::string_view name = path.substr(start, end - start);
    if (!name.empty() && name != ".") names.emplace_back(name);
  }
  return names;
}

size_t count_hidden(const Names& names) {
  size_t count = 0;
  for (const std::string& name : names) {
    count +=
        (name.starts_with('.') && name != "..") || (name.starts_with("__") && &name != &names.back()) ? 1 : 0;
  }
  return count;
}

}  // namespace

bool matches_glob(std::string_view pattern, std::string_view path) {
  Names parts = parts_of(pattern);
  const Names names = parts_of(path);
  if (parts.empty() || count_hidden(parts) != count_hidden(names)) return false;
  if (parts.back() == "**") parts.emplace_back("*");
  std::vector<bool> reached(names.size() + 1);  // reached[n]: the parts so far can match the first n names
  reached[0] = true;
  for (const std::string& part : parts) {
    std::vector<bool> next(reached.size());
    for (size_t count = 0; count < next.size(); ++count) {
      next[count] = part == "**" ? reached[count] || (count > 0 && next[count - 1])
                                 : count > 0 && reached[count - 1] &&
                                       fnmatch(part.c_str(), names[count - 1].c_str(), FNM_NOESCAPE) == 0;
    }
    reached = std::move(next);
  }
  return reached.back();
}

}  // namespace strain::remote
