#include "trainer/run/folder/provenance.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "trainer/checkpoint/catalog.h"
#include "trainer/checkpoint/checksums.h"
#include "trainer/formats/safetensors.h"
#include "trainer/io/folder.h"
#include "trainer/io/input_file.h"
#include "trainer/run/folder/folder_files.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

bool is_plain_file(const fs::path& file) { return fs::is_regular_file(fs::symlink_status(file)); }

bool records_a_start(const fs::path& log) {
  std::string line;
  std::getline(std::ifstream(log), line);
  return nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false)
      .contains(nlohmann::json::json_pointer("/versions/strain"));
}

// A checkpoint's manifest lists the same configuration and tokenizer files that its run wrote at the end.
void add_files_of_checkpoints(const fs::path& folder, std::set<std::string>& found) {
  for (const int64_t step : checkpoint_steps(folder)) {
    try {
      for (const StoredFile& file : read_manifest(folder / checkpoint_name(step)).files) {
        if (found.contains(file.name) || is_weights_file(file.name) || !is_plain_file(folder / file.name))
          continue;
        if (!find_damage(folder, {&file, 1})) found.insert(file.name);
      }
    } catch (const Error&) {
      continue;  // a damaged manifest proves nothing
    }
  }
}

// The first release wrote the weights, then the model's other files, and then the results. So a model file
// whose time lies between the two is its own.
void add_files_written_with_weights(const fs::path& folder, std::set<std::string>& found) {
  if (!found.contains(kWeightsFile) || !found.contains(kTrainResults)) return;
  const auto time_of = [&](const std::string& name) { return fs::last_write_time(folder / name); };
  for (const std::string& name : names_in(folder)) {
    const bool is_model_asset = (is_model_file(name) && !is_weights_file(name)) || name.ends_with(".py");
    if (is_model_asset && is_plain_file(folder / name) && time_of(kWeightsFile) <= time_of(name) &&
        time_of(name) <= time_of(kTrainResults))
      found.insert(name);
  }
}

}  // namespace

std::set<std::string> files_shown_to_be_strains(const fs::path& folder) {
  std::set<std::string> found;
  const bool has_checkpoints = !checkpoint_steps(folder).empty();
  if (!has_checkpoints && !records_a_start(folder / kStartsLog)) return found;
  for (const std::string& name : names_in(folder)) {
    if (reads_as_log(folder / name)) found.insert(name);
  }
  if (is_plain_file(folder / kWeightsFile) && has_strain_header(folder / kWeightsFile))
    found.insert(kWeightsFile);
  has_checkpoints ? add_files_of_checkpoints(folder, found) : add_files_written_with_weights(folder, found);
  return found;
}

}  // namespace strain
