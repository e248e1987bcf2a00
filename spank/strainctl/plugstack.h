#pragma once

#include <optional>
#include <string>
#include <vector>

#include "spank/base/text.h"

namespace strain::spank {

struct StackEntry {
  bool required = false;
  std::string path;
  Words arguments;
};

// Returns the plugins listed in a plugstack.conf and in the files that it includes, in order. A relative name
// is looked up in the colon-separated `plugin_folders`.
std::vector<StackEntry> read_plugstack(const std::string& file, const std::string& plugin_folders);

// Returns the Slurm release, such as "22.05", that a spank_strain.so was built for. Returns nothing for any
// other file.
std::optional<std::string> built_for(const std::string& plugin);

}  // namespace strain::spank
