#include "spank/strainctl/plugstack.h"

#include <glob.h>
#include <unistd.h>

#include "spank/base/build_mark.h"

namespace strain::spank {
namespace {

Words matching_files(const std::string& pattern) {
  glob_t found{};
  Words files;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0)
    files.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return files;
}

std::string locate_plugin(const std::string& name, const std::string& folders) {
  for (auto& path : split(name.starts_with('/') ? "" : folders, ":")) {
    if (access(path.append("/").append(name).c_str(), F_OK) == 0) return path;
  }
  return name;
}

void add_entries(const std::string& file, const std::string& plugin_folders, int depth,
                 std::vector<StackEntry>& entries) {
  constexpr int kDeepest = 8;  // The limit is needed because a file may include itself.
  for (const auto& line : split(read_file(file).value_or(""), "\n")) {
    const Words words = split(line.substr(0, line.find('#')), " \t\r");
    if (words.size() < 2) continue;
    if (words[0] != "include") {
      entries.push_back({words[0] == "required",
                         locate_plugin(words[1], plugin_folders),
                         {words.begin() + 2, words.end()}});
    } else if (depth < kDeepest) {
      const std::string folder = words[1].starts_with('/') ? "" : file.substr(0, file.rfind('/') + 1);
      for (const auto& included : matching_files(folder + words[1]))
        add_entries(included, plugin_folders, depth + 1, entries);
    }
  }
}

}  // namespace

std::vector<StackEntry> read_plugstack(const std::string& file, const std::string& plugin_folders) {
  std::vector<StackEntry> entries;
  add_entries(file, plugin_folders, 0, entries);
  return entries;
}

std::optional<std::string> built_for(const std::string& plugin) {
  constexpr BuildMark kMark;
  const std::string bytes = read_file(plugin).value_or("");
  const size_t at = bytes.find(kMark.label.data(), 0, kMark.label.size());
  if (at == std::string::npos || at + sizeof kMark > bytes.size()) return std::nullopt;
  const auto part = [&](size_t offset) { return static_cast<uint8_t>(bytes[at + offset]); };
  const int minor = part(offsetof(BuildMark, minor));
  return std::to_string(part(offsetof(BuildMark, major))) + (minor < 10 ? ".0" : ".") + std::to_string(minor);
}

}  // namespace strain::spank
