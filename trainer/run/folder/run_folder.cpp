#include "trainer/run/folder/run_folder.h"

#include <algorithm>

#include "trainer/io/input_file.h"

namespace strain {
namespace {

// Returns a sentence about the first rank that does not see the lock file, or nothing if all do.
std::optional<std::string> find_rank_without(Job& job, const std::filesystem::path& folder,
                                             const std::string& lock_name) {
  const bool is_seen = job.make_together([&] {
    std::error_code exists;
    // This also clears an NFS client's cached lookup, if that found no folder.
    std::filesystem::create_directories(folder, exists);
    return is_present(folder / lock_name);
  });
  const std::vector<std::string> hosts = job.gather<std::string>(is_seen ? "" : job.self().host);
  const auto first = std::ranges::find_if_not(hosts, &std::string::empty);
  if (first == hosts.end()) return std::nullopt;
  return fmt::format("{}: rank {} on {} does not see the output folder of rank 0", folder.string(),
                     first - hosts.begin(), *first);
}

}  // namespace

RunFolder::RunFolder(Job& job, const TrainFlags& flags) : job_(job) {
  const Console console(job);
  const std::string lock_name = job.ask_first_rank([&] {
    files_ = std::make_unique<OutputFolder>(flags.output_dir, console);
    return files_->folder_lock().file().filename().string();
  });
  token_ = lock_name.substr(lock_name.rfind('-') + 1);

  const std::optional<std::string> cause = find_rank_without(job, flags.output_dir, lock_name);
  is_shared_ = !cause;
  if (!cause) return;
  job.together([&] {
    const CheckpointFlags& saving = flags.checkpoints;
    if (saving.save_strategy == SaveStrategy::kNo && !saving.save_minutes) return;
    throw Error(
        "{}, and checkpoints need one that all ranks share. Give another --output_dir, or --save_strategy "
        "no.",
        *cause);
  });
  console.note(fmt::format("warning: {}, so the run cannot save if it is stopped", *cause));
}

void RunFolder::on_first_rank(const std::function<void(OutputFolder&)>& work) const {
  job_.on_first_rank([&] { work(*files_); });
}

}  // namespace strain
