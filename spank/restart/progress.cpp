#include "spank/restart/progress.h"

#include <algorithm>

namespace strain::spank {
namespace {

namespace fs = std::filesystem;

SaveTime changed_at(const fs::path& path) {
  std::error_code gone;
  const auto time = fs::last_write_time(path, gone);
  return gone ? SaveTime() : time;
}

}  // namespace

SaveTime newest_file(const fs::path& path) {
  std::error_code failed, gone;
  if (!fs::is_directory(path, gone)) return changed_at(path);
  SaveTime newest;
  for (fs::recursive_directory_iterator entry(path, fs::directory_options::skip_permission_denied, failed),
       end;
       entry != end; entry.increment(failed)) {
    if (entry->is_regular_file(gone)) newest = std::max(newest, changed_at(*entry));
  }
  return newest;
}

SaveTime newest_checkpoint(const fs::path& output_folder) {
  std::error_code failed;
  SaveTime newest;
  for (fs::directory_iterator entry(output_folder, failed), end; entry != end; entry.increment(failed)) {
    if (entry->path().filename().string().starts_with("checkpoint-"))
      newest = std::max(newest, changed_at(*entry));
  }
  return newest;
}

}  // namespace strain::spank
