#include "spank/base/user_files.h"

#include <fcntl.h>
#include <pwd.h>

#include <tuple>

#include "posix/descriptor.h"

namespace strain::spank {

std::filesystem::path state_folder(const Environment& environment) {
  std::string home = environment.get("HOME");
  if (const passwd* user = home.empty() ? getpwuid(geteuid()) : nullptr) home = user->pw_dir;
  return std::filesystem::path(home) / ".local/state/strain";
}

void create_if_absent(const std::filesystem::path& path, const std::string& text) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  std::string draft = path.string() + ".XXXXXX";
  bool written = false;
  if (const Descriptor file(mkostemp(draft.data(), O_CLOEXEC)); file.is_open())
    written = write(file.get(), text.data(), text.size()) == std::ssize(text);
  if (written) std::ignore = link(draft.c_str(), path.c_str());
  unlink(draft.c_str());
}

}  // namespace strain::spank
