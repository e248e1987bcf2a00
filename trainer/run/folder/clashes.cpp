#include "trainer/run/folder/clashes.h"

#include <fnmatch.h>

#include <algorithm>

#include "trainer/checkpoint/housekeeping.h"
#include "trainer/formats/safetensors.h"
#include "trainer/io/file.h"
#include "trainer/io/folder.h"
#include "trainer/run/folder/folder_files.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

// What the start would do to an entry of the folder, to follow "and the run would". Null if nothing.
const char* fate_of(const fs::path& entry, const Footprint& footprint) {
  const std::string name = entry.filename();
  if (name == kWeightsFile || std::ranges::count(footprint.logs, name) > 0) return "replace it";
  if (!footprint.companions && !is_weights_file(name)) return nullptr;
  if (footprint.companions && footprint.companions->contains(name))
    return holds_bytes(entry, footprint.companions->at(name)) ? nullptr : "replace it";
  return is_model_file(name) ? "remove it, so that it is not read as part of the new model" : nullptr;
}

// Checkpoints up to the origin stay, since pruning spares those that hold an input.
bool is_put_away(const std::string& name, const Origin& origin) {
  const std::optional<int64_t> step = step_in_name(name);
  return is_leftover(name) || (step && (!origin.in_output || *step > origin.step()));
}

void refuse_inputs(const fs::path& folder, const Origin& origin, const Footprint& footprint) {
  for (const auto& [name, input] : entries_with_inputs(folder, footprint.inputs)) {
    const char* fate =
        is_put_away(name, origin) ? "remove or rename its folder" : fate_of(folder / name, footprint);
    if (fate == nullptr && is_log_name(name) && reads_as_log(folder / name)) fate = "rewrite it";
    if (fate == nullptr) continue;
    throw Error("{}: it is an input of this run, and the run would {}. Give another --output_dir.",
                input.string(), fate);
  }
}

// Such a pattern reads well at the first start, and takes the run's own logs for data at the next.
void refuse_patterns(const fs::path& folder, const Footprint& footprint) {
  std::vector<std::string> written = footprint.logs;
  written.insert(written.end(), {kLedgerFile, "config.json"});
  for (const std::string& pattern : footprint.data_patterns) {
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
  std::map<fs::path, bool> is_the_folder;  // a mount can give it a second path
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

void refuse_clashes(const fs::path& folder, const Ledger& ledger, const Origin& origin,
                    const Footprint& footprint) {
  refuse_inputs(folder, origin, footprint);
  for (const std::string& name : names_in(folder)) {
    const char* fate = fate_of(folder / name, footprint);
    if (fate == nullptr) continue;
    const Ledger::Author author = ledger.author_of(name);
    if (author == Ledger::Author::kStrain || author == Ledger::Author::kNobody) continue;
    throw Error("{}: {}, and the run would {}. Move it away, or give another --output_dir.",
                (folder / name).string(),
                author == Ledger::Author::kEditor ? "it has changed since strain wrote it"
                                                  : "strain has no record of writing it",
                fate);
  }
  refuse_patterns(folder, footprint);
}

}  // namespace strain
