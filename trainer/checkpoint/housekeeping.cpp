#include "trainer/checkpoint/housekeeping.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "trainer/checkpoint/catalog.h"
#include "trainer/checkpoint/checksums.h"
#include "trainer/io/input_file.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStaging = "tmp-", kRemoving = "removing-", kReplaced = "replaced-",
                           kReceipts = ".receipts";
constexpr size_t kTokenDigits = 16;

bool is_staging(std::string_view name) {
  if (name.ends_with(kReceipts)) name.remove_suffix(kReceipts.size());
  if (!name.starts_with(kStaging)) return false;
  name.remove_prefix(kStaging.size());
  const size_t dash = name.find_last_not_of("0123456789abcdef");
  return dash != std::string_view::npos && name[dash] == '-' && name.size() - dash == 1 + kTokenDigits &&
         step_in_name(name.substr(0, dash));
}

bool is_prefixed_checkpoint(std::string_view prefix, std::string_view name) {
  return name.starts_with(prefix) && step_in_name(name.substr(prefix.size()));
}

bool is_being_removed(std::string_view name) { return is_prefixed_checkpoint(kRemoving, name); }

std::optional<Manifest> manifest_if_removable(const fs::path& checkpoint) {
  if (fs::is_symlink(checkpoint) || fs::is_symlink(checkpoint / kOptimizerFolder)) return std::nullopt;
  if (access(checkpoint.c_str(), W_OK) != 0) return std::nullopt;
  try {
    return read_manifest(checkpoint);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// The manifest is written last. So only a file that is newer, as after an edit or a copy, has to be read.
bool matches_manifest(const fs::path& folder, const StoredFile& file) {
  std::error_code absent;
  if (std::cmp_not_equal(fs::file_size(folder / file.name, absent), file.bytes)) return false;
  return fs::last_write_time(folder / file.name, absent) <=
             fs::last_write_time(folder / kManifestFile, absent) ||
         !find_damage(folder, {&file, 1});
}

// The manifest is removed last, so that an interrupted removal can continue. If a user's own files remain,
// the folder gets its original name back.
void finish_removal(const fs::path& folder) {
  if (const auto manifest = manifest_if_removable(folder)) {
    for (const StoredFile& file : manifest->files) {
      if (matches_manifest(folder, file)) unlink((folder / file.name).c_str());
    }
    rmdir((folder / kOptimizerFolder).c_str());
    unlink((folder / kManifestFile).c_str());
  }
  const fs::path original = folder.parent_path() / folder.filename().string().substr(kRemoving.size());
  if (rmdir(folder.c_str()) == 0) return;
  // If the optimizer folder remains, the original name would make this look like a damaged checkpoint.
  if (!is_checkpoint(folder) && !is_present(original)) fs::rename(folder, original);
}

// Removes `folder`, which was called `name` when it was a checkpoint.
void remove_as(const fs::path& folder, const std::string& name) {
  const fs::path removing = folder.parent_path() / (std::string(kRemoving) + name);
  if (is_present(removing)) set_aside(removing, "superseded");
  fs::rename(folder, removing);
  finish_removal(removing);
}

}  // namespace

fs::path staging_folder(const fs::path& output, int64_t step, std::string_view token) {
  return output / fmt::format("{}{}-{}", kStaging, checkpoint_name(step), token);
}

fs::path receipts_folder(const fs::path& staging) { return fs::path(staging) += kReceipts; }

void flush_to_disk(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  const int error_number = fsync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  if (error_number == 0 || error_number == EINVAL) return;  // some network file systems do not sync folders
  throw Error("{}: cannot write it to the disk: {}. Check the folder's free space and quota.", path.string(),
              std::generic_category().message(error_number));
}

void publish(const fs::path& staging, int64_t step) {
  const fs::path checkpoint = staging.parent_path() / checkpoint_name(step);
  if (is_present(checkpoint)) set_aside(checkpoint, "superseded");
  fs::rename(staging, checkpoint);
  flush_to_disk(staging.parent_path());
}

fs::path rename_to_free_name(const fs::path& entry, const std::string& name) {
  fs::path free = entry.parent_path() / name;
  for (int copy = 2; is_present(free); ++copy) free.replace_filename(fmt::format("{}.{}", name, copy));
  fs::rename(entry, free);
  return free;
}

std::string set_aside(const fs::path& checkpoint, std::string_view why) {
  return rename_to_free_name(checkpoint, fmt::format("{}-{}", why, checkpoint.filename().string()))
      .filename();
}

bool is_removable(const fs::path& checkpoint) { return manifest_if_removable(checkpoint).has_value(); }

bool remove_checkpoint(const fs::path& checkpoint) {
  if (!is_removable(checkpoint)) return false;
  remove_as(checkpoint, checkpoint.filename());
  return true;
}

bool mark_replaced(const fs::path& checkpoint) {
  if (!is_removable(checkpoint)) return false;
  remove_replaced(checkpoint.parent_path());
  rename_to_free_name(checkpoint, std::string(kReplaced) + checkpoint.filename().string());
  return true;
}

void remove_replaced(const fs::path& output) {
  for (const fs::path& entry : std::vector<fs::path>(fs::directory_iterator(output), {})) {
    const std::string name = entry.filename();
    if (is_prefixed_checkpoint(kReplaced, name) && is_removable(entry))
      remove_as(entry, name.substr(kReplaced.size()));
  }
}

bool is_leftover(std::string_view name) {
  return is_staging(name) || is_being_removed(name) || is_prefixed_checkpoint(kReplaced, name);
}

void remove_leftovers(const fs::path& output) {
  const std::vector<fs::path> entries(fs::directory_iterator(output), {});
  for (const fs::path& entry : entries) {
    const std::string name = entry.filename();
    // A rank that outlived its job may still be writing here. The next start then tries again.
    std::error_code still_written;
    if (is_staging(name)) fs::remove_all(entry, still_written);
    if (is_being_removed(name)) finish_removal(entry);
  }
}

int64_t reclaimable_bytes(const fs::path& output, const std::vector<int64_t>& steps) {
  uintmax_t bytes = 0;
  for (const fs::path& entry : fs::directory_iterator(output)) {
    const std::string name = entry.filename();
    const bool is_listed =
        std::ranges::count(steps, step_in_name(name).value_or(-1)) > 0 && is_removable(entry);
    if (!is_staging(name) && !is_being_removed(name) && !is_listed) continue;
    std::error_code gone;
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(entry, gone)) {
      if (const uintmax_t size = file.file_size(gone); !gone) bytes += size;
    }
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace strain
