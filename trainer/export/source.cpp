#include "trainer/export/source.h"

#include "runtime/error.h"
#include "trainer/checkpoint/catalog.h"
#include "trainer/checkpoint/checksums.h"
#include "trainer/formats/deepspeed/zero_checkpoint.h"
#include "trainer/formats/deepspeed/zero_files.h"
#include "trainer/formats/peft.h"
#include "trainer/formats/tensor_reader.h"
#include "trainer/io/folder.h"
#include "trainer/io/links.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

ExportSource open_weights(const fs::path& path, std::string kind, fs::path beside) {
  ExportSource source{path, std::move(kind), std::move(beside)};
  source.is_adapter = is_adapter_folder(path);
  if (source.is_adapter) return source;
  const TensorReader reader(path);
  for (const auto& [name, tensor] : reader.tensors()) source.tensors.push_back(in_one_piece(tensor));
  return source;
}

// Verifies only the weights. An export does not read the optimizer's moments, so they may be damaged or
// missing.
Checkpoint inspect_weights(const fs::path& folder) {
  Checkpoint checkpoint{folder};
  try {
    checkpoint.manifest = read_manifest(folder);
    std::vector<StoredFile>& files = checkpoint.manifest.files;
    std::erase_if(files, [](const StoredFile& file) { return fs::path(file.name).has_parent_path(); });
    checkpoint.damage = find_damage(folder, files);
  } catch (const NewerFormat&) {
    throw;
  } catch (const Error& damage) {
    checkpoint.damage = damage.what();
  }
  return checkpoint;
}

ExportSource open_checkpoint(const Checkpoint& checkpoint) {
  if (checkpoint.damage) {
    throw Error("{} Export an earlier checkpoint, or restore this one from a copy.", *checkpoint.damage);
  }
  return open_weights(checkpoint.folder,
                      fmt::format("strain's checkpoint of step {}", checkpoint.manifest.run.totals.steps),
                      checkpoint.folder);
}

ExportSource open_newest_checkpoint(const fs::path& folder, const std::vector<int64_t>& steps,
                                    const Note& note) {
  for (const int64_t step : steps) {
    require_inside(folder, checkpoint_name(step));
    const Checkpoint checkpoint = inspect_weights(folder / checkpoint_name(step));
    if (!checkpoint.damage) return open_checkpoint(checkpoint);
    note(fmt::format("{} is damaged, and is skipped: {}", checkpoint_name(step), *checkpoint.damage));
  }
  throw Error("{}: all of its checkpoints are damaged. Restore one from a copy.", folder.string());
}

ExportSource open_zero(const fs::path& folder, const fs::path& above, const Note& note) {
  ZeroCheckpoint checkpoint = read_zero_checkpoint(folder);
  for (const std::string& text : checkpoint.notes) note(fmt::format("{}: {}.", folder.string(), text));
  return {.path = folder,
          .kind = checkpoint.kind,
          .beside = is_present(folder / "config.json") ? folder : above,
          .tensors = std::move(checkpoint.tensors),
          .is_deepspeed = true};
}

[[noreturn]] void refuse_folder(const fs::path& folder) {
  std::string newest;
  for (const std::string& name : names_in(folder)) {
    const bool is_step = step_in_name(name) || name.starts_with("global_step");
    if (is_step && std::pair(name.size(), name) > std::pair(newest.size(), newest)) newest = name;
  }
  throw Error("{}: the folder holds neither a model's weights nor a checkpoint's. Name {}.", folder.string(),
              newest.empty() ? "a checkpoint, a run's output folder or a model's folder"
                             : "one of the folders in it, such as " + in_quotes(newest));
}

ExportSource open_folder(const fs::path& folder, const Note& note) {
  if (ZeroFiles::has_rank_files(folder)) return open_zero(folder, fs::weakly_canonical(folder / ".."), note);
  if (const auto tag = latest_tag(folder)) {
    if (is_present(folder / *tag)) return open_zero(folder / *tag, folder, note);
    const std::string cause =
        fmt::format("{}: it names {}, which is not there.", (folder / "latest").string(), in_quotes(*tag));
    if (!has_weights(folder)) throw Error("{} Restore it, or name another step's folder.", cause);
    note(cause + " The weights are those beside it, not the optimizer's fp32 ones.");
  }
  if (is_checkpoint(folder)) return open_checkpoint(inspect_weights(folder));
  // While a finished run is being extended, the model in its folder is older than its checkpoints.
  const bool has_model = has_weights(folder) || is_adapter_folder(folder);
  const bool is_finished = has_model && is_present(folder / "train_results.json");
  if (const auto steps = checkpoint_steps(folder); !steps.empty() && !is_finished) {
    return open_newest_checkpoint(folder, steps, note);
  }
  if (!has_model) refuse_folder(folder);
  return open_weights(folder, is_adapter_folder(folder) ? "an adapter's folder" : "a model's folder", folder);
}

}  // namespace

ExportSource open_source(const fs::path& path, const Note& note) {
  std::error_code ignored;
  ExportSource source = fs::is_directory(path, ignored) ? open_folder(path, note)
                        : ZeroFiles::is_rank_file(path)
                            ? open_folder(folder_of(path), note)
                            : open_weights(path, "a file of weights", folder_of(path));
  if (source.tensors.empty() && !source.is_adapter)
    throw Error("{}: it holds no tensors. Check the path.", source.path.string());
  return source;
}

}  // namespace strain
