#include "trainer/run/reference/reference_file.h"

#include <algorithm>

#include "trainer/io/digest.h"
#include "trainer/io/file.h"
#include "trainer/io/input_file.h"
#include "trainer/run/consistency.h"
#include "trainer/tasks/task.h"

namespace strain {
namespace {

constexpr const char* kReferenceFile = ".strain-reference";

// Returns a digest of the starting model and its precision. It is made by leaving out the settings that are
// known not to matter, so that a setting which is added later cannot be forgotten here.
std::string reference_origin(const PreparedRun& run) {
  std::vector<ComparedSetting> unrelated = settings_of_training(run.settings, run.start.total_steps);
  std::erase_if(unrelated, [](const ComparedSetting& setting) { return setting.name == kPrecision; });
  unrelated.push_back({kTrainingData});
  for (const auto& [name, value] : run.task.loss_settings(run.flags.data.recipe)) unrelated.push_back({name});
  Digest digest;
  for (const ComparedSetting& setting : run.start.compared_settings) {
    if (!affects_results(setting) || std::ranges::count(unrelated, setting.name, &ComparedSetting::name) > 0)
      continue;
    digest.add_field(setting.name);
    digest.add_field(setting.value);
  }
  return digest.hex();
}

// One exchange between the ranks carries only so many bytes.
std::string broadcast_in_pieces(Job& job, std::string_view bytes) {
  constexpr size_t kPieceBytes = 1 << 19;
  const size_t size = job.broadcast(bytes.size());
  std::string all;
  while (all.size() < size)
    all += job.broadcast(std::string(job.is_first() ? bytes.substr(all.size(), kPieceBytes) : ""));
  return all;
}

}  // namespace

ReferenceFile::ReferenceFile(const PreparedRun& run) : run_(run), origin_(reference_origin(run)) {}

Reference ReferenceFile::load() const {
  const StartPoint& start_point = run_.start_point;
  std::string bytes;
  run_.job.on_first_rank([&] {
    if (!start_point.overwrites) bytes = read_if_usable(run_.flags.output_dir);
    if (!bytes.empty() || !start_point.checkpoint || start_point.in_output) return;
    // A run that goes on in another folder takes the file along.
    bytes = read_if_usable(start_point.checkpoint->folder / "..");
    if (!bytes.empty()) write_file(std::filesystem::path(run_.flags.output_dir) / kReferenceFile, bytes);
  });
  return Reference::from_bytes(broadcast_in_pieces(run_.job, bytes), origin_).value_or(Reference());
}

void ReferenceFile::save(const Reference& reference) const {
  run_.folder.on_first_rank([&](const OutputFolder& files) {
    files.folder_lock().check();
    write_file(std::filesystem::path(run_.flags.output_dir) / kReferenceFile, reference.to_bytes(origin_));
  });
}

std::string ReferenceFile::read_if_usable(const std::filesystem::path& folder) const {
  const std::filesystem::path path = folder / kReferenceFile;
  if (!is_present(path)) return "";
  InputFile file(path, "the reference's log-probabilities");
  std::string bytes = file.read(file.size_bytes());
  if (Reference::from_bytes(bytes, origin_)) return bytes;
  Console(run_.job).note(
      fmt::format("{} is damaged, or is for another model or precision, so it is not used", path.string()));
  return "";
}

}  // namespace strain
