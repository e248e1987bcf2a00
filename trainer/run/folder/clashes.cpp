#include "trainer/run/folder/clashes.h"

#include <fnmatch.h>

#include <algorithm>

#include "trainer/checkpoint/housekeeping.h"
#include "trainer/io/file.h"
#include "trainer/io/folder.h"
#include "trainer/run/folder/folder_files.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

// Returns what the run would do to an entry of the folder, as words that follow "and the run would". Returns
// null if the run would leave it alone.
const char* effect_on(const fs::path& entry, const RunFiles& run_files) {
  const std::string name = entry.filename();
  if (is_final_weights(name) || std::ranges::count(run_files.logs, name) > 0) return "replace it";
  if (!run_files.model_assets && !is_weights_file(name)) return nullptr;
  if (run_files.model_assets && run_files.model_assets->contains(name))
    return holds_bytes(entry, run_files.model_assets->at(name)) ? nullptr : "replace it";
  return is_model_file(name) ? "remove it, so that it is not read as part of the new model" : nullptr;
}

// Returns whether the run removes or renames this folder. Checkpoints up to the one that it resumes from
// stay, since pruning spares any that holds an input.
bool is_removed_or_renamed(const std::string& name, const StartPoint& start_point) {
  const std::optional<int64_t> step = step_in_name(name);
  return is_leftover(name) || (step && (!start_point.in_output || *step > start_point.step()));
}

void refuse_inputs(const fs::path& folder, const StartPoint& start_point, const RunFiles& run_files) {
  for (const auto& [name, input] : entries_with_inputs(folder, run_files.inputs)) {
    const char* effect = is_removed_or_renamed(name, start_point) ? "remove or rename its folder"
                                                                  : effect_on(folder / name, run_files);
    if (effect == nullptr && is_log_name(name) && reads_as_log(folder / name)) effect = "rewrite it";
    if (effect == nullptr) continue;
    throw Error("{}: it is an input of this run, and the run would {}. Give another --output_dir.",
                input.string(), effect);
  }
}

// A glob that matches the run's own files would work at the first start, and read the logs as data at the
// next.
void refuse_patterns(const fs::path& folder, const RunFiles& run_files) {
  std::vector<std::string> written = run_files.logs;
  written.insert(written.end(), {kLedgerFile, "config.json"});
  for (const std::string& pattern : run_files.data_patterns) {
    if (pattern.find_first_of("*?[") == std::string::npos) continue;
    const fs::path wanted = fs::weakly_canonical(fs::absolute(pattern));
    for (const std::string& name : written) {
      if (fnmatch(wanted.c_str(), (fs::canonical(folder) / name).c_str(), FNM_PATHNAME) != 0) continue;
      throw Error(
          "{}: the pattern would also match {}, which this run writes. Give another --output_dir, or a "
          "narrower pattern.",
          pattern, (folder / name).string());
    }
  }
}

}  // namespace

std::map<std::string, fs::path> entries_with_inputs(const fs::path& folder,
                                                    const std::vector<fs::path>& inputs) {
  std::map<std::string, fs::path> found;
  std::map<fs::path, bool> is_the_folder;  // a mount can give the folder a second path
  for (const fs::path& input : inputs) {
    std::error_code absent;
    for (fs::path part = fs::canonical(input, absent); part.has_relative_path(); part = part.parent_path()) {
      const auto [parent, is_new] = is_the_folder.try_emplace(part.parent_path());
      if (is_new) parent->second = fs::equivalent(parent->first, folder, absent);
      if (parent->second) found.try_emplace(part.filename(), input);
    }
  }
  return found;
}

bool holds_bytes(const fs::path& file, const std::string& bytes) {
  std::error_code absent;
  return fs::file_size(file, absent) == bytes.size() &&
         read_bytes(file, "a file of the output folder") == bytes;
}

void refuse_clashes(const fs::path& folder, const Ledger& ledger, const StartPoint& start_point,
                    const RunFiles& run_files) {
  refuse_inputs(folder, start_point, run_files);
  for (const std::string& name : names_in(folder)) {
    const char* effect = effect_on(folder / name, run_files);
    if (effect == nullptr) continue;
    const Ledger::FileStatus status = ledger.status_of(name);
    if (status == Ledger::FileStatus::kOurs || status == Ledger::FileStatus::kAbsent) continue;
    throw Error("{}: {}, and the run would {}. Move it away, or give another --output_dir.",
                (folder / name).string(),
                status == Ledger::FileStatus::kModified ? "it has changed since strain wrote it"
                                                        : "strain has no record of writing it",
                effect);
  }
  refuse_patterns(folder, run_files);
}

}  // namespace strain
