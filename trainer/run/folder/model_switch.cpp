#include "trainer/run/folder/model_switch.h"

#include <algorithm>

#include "trainer/checkpoint/housekeeping.h"
#include "trainer/io/folder.h"
#include "trainer/io/input_file.h"
#include "trainer/io/links.h"
#include "trainer/run/folder/folder_files.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

// This folder holds hard links to the old files. Each symbolic link is also created here before it is renamed
// into place.
constexpr const char* kOldFiles = ".strain-old-model";

void replace_with_link(const fs::path& folder, const std::string& name, const fs::path& target) {
  const fs::path link = folder / kOldFiles / ".link";
  fs::create_symlink(target, link);
  fs::rename(link, folder / name);
}

void keep_old_file(const fs::path& folder, const std::string& name) {
  const fs::path kept = folder / kOldFiles / name;
  std::error_code no_hard_link;
  fs::create_hard_link(folder / name, kept, no_hard_link);
  if (!no_hard_link) return;
  fs::copy_file(folder / name, kept);
  flush_to_disk(kept);
}

// Returns false, and changes nothing, if the file system has no symbolic links.
bool switch_through_links(const fs::path& folder, const fs::path& staged,
                          const std::vector<std::string>& names) {
  std::error_code no_links;
  fs::create_symlink(kOldFiles, folder / kSwitchLink, no_links);
  if (no_links == std::errc::operation_not_permitted || no_links == std::errc::operation_not_supported ||
      no_links == std::errc::function_not_supported)
    return false;
  if (no_links) throw fs::filesystem_error("cannot make a link", folder / kSwitchLink, no_links);
  fs::create_directory(folder / kOldFiles);
  for (const std::string& name : names) {
    if (is_present(folder / name)) keep_old_file(folder, name);
  }
  flush_to_disk(folder / kOldFiles);
  flush_to_disk(folder);
  for (const std::string& name : names) replace_with_link(folder, name, fs::path(kSwitchLink) / name);
  flush_to_disk(folder);
  replace_with_link(folder, kSwitchLink, staged.filename());
  flush_to_disk(folder);
  resolve_switch_links(folder);
  return true;
}

}  // namespace

void switch_model(const fs::path& folder, const fs::path& staged, std::vector<std::string> names) {
  const bool replaces_several = holds_final_weights(folder) && names.size() > 1;
  if (!replaces_several || !switch_through_links(folder, staged, names)) {
    std::ranges::stable_partition(names, [](const std::string& name) { return !is_final_weights(name); });
    for (const std::string& name : names) {
      if (is_final_weights(name)) flush_to_disk(folder);
      is_present(staged / name) ? fs::rename(staged / name, folder / name) : void(fs::remove(folder / name));
    }
    flush_to_disk(folder);
  }
  fs::remove_all(staged);
}

void resolve_switch_links(const fs::path& folder) {
  if (!fs::is_symlink(folder / kSwitchLink)) return;
  for (const std::string& name : names_in(folder)) {
    if (!is_switched_name(folder / name)) continue;
    const fs::path file = folder / kSwitchLink / name;
    is_present(file) ? fs::rename(file, folder / name) : void(fs::remove(folder / name));
  }
  flush_to_disk(folder);
  fs::remove_all(folder / kOldFiles);
  fs::remove(folder / kSwitchLink);
}

}  // namespace strain
