#include "trainer/checkpoint/housekeeping.h"

#include <fcntl.h>
#include <unistd.h>

#include "trainer/checkpoint/catalog.h"
#include "trainer/io/input_file.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStaging = "tmp-", kRemoving = "removing-", kReceipts = ".receipts";
constexpr size_t kTokenDigits = 16;

bool is_staging(std::string_view name) {
  if (name.ends_with(kReceipts)) name.remove_suffix(kReceipts.size());
  if (!name.starts_with(kStaging)) return false;
  name.remove_prefix(kStaging.size());
  const size_t dash = name.find_last_not_of("0123456789abcdef");
  return dash != std::string_view::npos && name[dash] == '-' && name.size() - dash == 1 + kTokenDigits &&
         step_in_name(name.substr(0, dash));
}

bool is_doomed(std::string_view name) {
  return name.starts_with(kRemoving) && step_in_name(name.substr(kRemoving.size()));
}

std::optional<Manifest> removable(const fs::path& checkpoint) {
  if (fs::is_symlink(checkpoint) || fs::is_symlink(checkpoint / kOptimizerFolder)) return std::nullopt;
  if (access(checkpoint.c_str(), W_OK) != 0) return std::nullopt;
  try {
    return read_manifest(checkpoint);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// The manifest goes last, so that the work can be taken up again. A user's own files get their folder's name
// back.
void finish_removal(const fs::path& folder) {
  if (const auto manifest = removable(folder)) {
    for (const StoredFile& file : manifest->files) unlink((folder / file.name).c_str());
    rmdir((folder / kOptimizerFolder).c_str());
    unlink((folder / kManifestFile).c_str());
  }
  const fs::path original = folder.parent_path() / folder.filename().string().substr(kRemoving.size());
  if (rmdir(folder.c_str()) == 0) return;
  // With a folder for moments in it, what remains would pass for a damaged checkpoint.
  if (!is_checkpoint(folder) && !is_present(original)) fs::rename(folder, original);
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

std::string set_aside(const fs::path& checkpoint, std::string_view why) {
  const std::string plain = fmt::format("{}-{}", why, checkpoint.filename().string());
  std::string name = plain;
  for (int copy = 2; is_present(checkpoint.parent_path() / name); ++copy)
    name = fmt::format("{}.{}", plain, copy);
  fs::rename(checkpoint, checkpoint.parent_path() / name);
  return name;
}

bool remove_checkpoint(const fs::path& checkpoint) {
  if (!removable(checkpoint)) return false;
  const fs::path doomed =
      checkpoint.parent_path() / (std::string(kRemoving) + checkpoint.filename().string());
  if (is_present(doomed)) set_aside(doomed, "superseded");
  fs::rename(checkpoint, doomed);
  finish_removal(doomed);
  return true;
}

void prune(const fs::path& output, int64_t step, int64_t limit) {
  std::vector<int64_t> older = checkpoint_steps(output);
  std::erase_if(older,
                [&](int64_t each) { return each >= step || !removable(output / checkpoint_name(each)); });
  for (; std::ssize(older) >= limit; older.pop_back())
    remove_checkpoint(output / checkpoint_name(older.back()));
}

void remove_leftovers(const fs::path& output) {
  const std::vector<fs::path> entries(fs::directory_iterator(output), {});
  for (const fs::path& entry : entries) {
    const std::string name = entry.filename();
    std::error_code still_written;  // by a rank that has outlived its job; the next start sees to it
    if (is_staging(name)) fs::remove_all(entry, still_written);
    if (is_doomed(name)) finish_removal(entry);
  }
}

int64_t reclaimable_bytes(const fs::path& output, bool with_checkpoints) {
  uintmax_t bytes = 0;
  for (const fs::path& entry : fs::directory_iterator(output)) {
    const std::string name = entry.filename();
    if (!is_staging(name) && !is_doomed(name) &&
        !(with_checkpoints && step_in_name(name) && removable(entry)))
      continue;
    std::error_code gone;
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(entry, gone)) {
      if (const uintmax_t size = file.file_size(gone); !gone) bytes += size;
    }
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace strain
