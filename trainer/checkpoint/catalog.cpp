#include "trainer/checkpoint/catalog.h"

#include <algorithm>
#include <charconv>

#include "trainer/checkpoint/checksums.h"
#include "trainer/io/input_file.h"

namespace strain {

namespace fs = std::filesystem;

std::string checkpoint_name(int64_t step) { return fmt::format("checkpoint-{}", step); }

std::optional<int64_t> step_in_name(std::string_view name) {
  const std::string_view digits = name.substr(name.rfind('-') + 1);
  int64_t step = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), step);
  return name == checkpoint_name(step) ? std::optional(step) : std::nullopt;
}

// The optimizer folder counts too, because a site's purge of old files removes the manifest but leaves
// folders.
bool is_checkpoint(const fs::path& folder) {
  std::error_code absent;
  return fs::is_directory(folder, absent) &&
         (is_present(folder / kManifestFile) || is_present(folder / kOptimizerFolder));
}

std::vector<int64_t> checkpoint_steps(const fs::path& folder) {
  std::vector<int64_t> steps;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const auto step = step_in_name(entry.path().filename().string());
    if (step && is_checkpoint(entry)) steps.push_back(*step);
  }
  if (error)
    throw Error("{}: cannot list the folder: {}. Check the path and its permissions.", folder.string(),
                error.message());
  std::ranges::sort(steps, std::greater());
  return steps;
}

Checkpoint inspect_checkpoint(const fs::path& folder, int part, int parts) {
  Checkpoint checkpoint{folder};
  try {
    checkpoint.manifest = read_manifest(folder);
  } catch (const NewerFormat&) {
    throw;
  } catch (const Error& damage) {
    checkpoint.damage = damage.what();
    return checkpoint;
  }
  const int64_t step = checkpoint.manifest.run.totals.steps;
  if (step_in_name(folder.filename().string()).value_or(step) != step) {
    checkpoint.damage = fmt::format("{}: it is for step {}, which is not the step in the folder's name.",
                                    (folder / kManifestFile).string(), step);
  } else {
    checkpoint.damage = find_damage(folder, checkpoint.manifest.files, part, parts);
  }
  return checkpoint;
}

std::optional<Checkpoint> newest_intact_checkpoint(const fs::path& folder, const std::vector<int64_t>& steps,
                                                   const Inspector& inspect, const Notify& note) {
  for (const int64_t step : steps) {
    Checkpoint checkpoint = inspect(folder / checkpoint_name(step));
    if (!checkpoint.damage) return checkpoint;
    note(fmt::format("{} is damaged, and is skipped: {}", checkpoint_name(step), *checkpoint.damage));
  }
  if (steps.empty()) return std::nullopt;
  throw Error(
      "{}: all of its checkpoints are damaged. Restore one from a copy; or, to train from the start, give "
      "another --output_dir or --overwrite_output_dir.",
      folder.string());
}

std::optional<Checkpoint> newest_intact_checkpoint(const fs::path& folder, const Notify& note) {
  return newest_intact_checkpoint(
      folder, checkpoint_steps(folder), [](const fs::path& each) { return inspect_checkpoint(each); }, note);
}

}  // namespace strain
