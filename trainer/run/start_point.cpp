#include "trainer/run/start_point.h"

#include <algorithm>
#include <fstream>

#include "runtime/launcher.h"
#include "trainer/checkpoint/checksums.h"
#include "trainer/config/resolve.h"
#include "trainer/io/input_file.h"
#include "trainer/report/console.h"
#include "trainer/report/log_file.h"
#include "trainer/run/folder/folder_files.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

Checkpoint inspect_together(Job& job, const fs::path& folder) {
  Checkpoint checkpoint =
      job.make_together([&] { return inspect_checkpoint(folder, job.self().rank, job.self().size); });
  const std::vector<std::string> findings = job.exchange(checkpoint.damage.value_or(""));
  if (const auto first = std::ranges::find_if_not(findings, &std::string::empty); first != findings.end())
    checkpoint.damage = *first;
  return checkpoint;
}

std::optional<Checkpoint> newest_in(Job& job, const fs::path& folder) {
  // The first rank lists the folder, since ranks' views of a network file system may differ.
  const std::vector<int64_t> steps = job.ask_first_rank([&] { return checkpoint_steps(folder); });
  try {
    return newest_intact_checkpoint(
        folder, steps, [&](const fs::path& each) { return inspect_together(job, each); },
        [&](std::string_view text) { Console(job).note(text); });
  } catch (const Error& all_are_damaged) {
    job.together([&] { throw Error("{}", all_are_damaged.what()); });
    throw;
  }
}

// Whether this same command has already resumed from the checkpoint that it names, and has saved since.
bool has_moved_on(const fs::path& output) {
  for (const int64_t step : checkpoint_steps(output)) {
    try {
      return read_manifest(output / checkpoint_name(step)).run.command == command_digest();
    } catch (const Error&) {
      continue;  // the search for an intact checkpoint reports this one later
    }
  }
  return false;
}

// Whether an earlier attempt of the same `strainctl run` has begun to train in the folder. One that failed
// before that has left the folder as the user's flags expect to find it.
bool was_restarted_in(const fs::path& output) {
  const auto id = strainctl_restart_id();
  return id && strainctl_restart_count() > 0 &&
         read_log(output / kStartsLog).find(fmt::format(R"("restart_id":"{}")", *id)) != std::string::npos;
}

bool same_folder(const fs::path& first, const fs::path& second) {
  std::error_code absent;
  return fs::equivalent(first, second, absent);
}

// Whether the folder holds checkpoints, rather than being one. Throws if it does neither.
bool holds_checkpoints(const fs::path& named) {
  if (is_checkpoint(named)) return false;
  if (std::error_code absent; fs::is_directory(named, absent) && !checkpoint_steps(named).empty())
    return true;
  throw Error(
      "{}: {}. Give --resume_from_checkpoint a checkpoint that strain wrote; to train on from a "
      "model's weights alone, give it as --model_name_or_path.",
      named.string(), is_present(named) ? "it neither is nor holds a checkpoint" : "there is no such folder");
}

// Whether the checkpoint is one of the output folder's. Throws if it is not, and those would be lost.
bool lies_in_output(const fs::path& checkpoint, const fs::path& output, bool overwrite) {
  if (same_folder(checkpoint / "..", output) || same_folder(checkpoint.parent_path(), output)) return true;
  if (overwrite || checkpoint_steps(output).empty()) return false;
  throw Error(
      "{}: the output folder has checkpoints of its own. Leave out --resume_from_checkpoint to go on "
      "from them, or give another --output_dir, or --overwrite_output_dir.",
      output.string());
}

Checkpoint open_named(Job& job, const fs::path& named) {
  if (job.ask_first_rank([&] { return holds_checkpoints(named); })) return newest_in(job, named).value();
  Checkpoint checkpoint = inspect_together(job, named);
  job.together([&] {
    if (checkpoint.damage)
      throw Error("{} is damaged: {} Name another checkpoint.", named.string(), *checkpoint.damage);
  });
  return checkpoint;
}

// Returns nothing if the settings do not suit that number of ranks.
std::optional<AskedSettings> try_to_resolve(const EngineFlags& flags, int ranks, int64_t batch_groups) {
  try {
    return resolve_asked(flags, ranks, static_cast<int>(batch_groups));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::string command_digest() {
  std::ifstream arguments("/proc/self/cmdline");
  std::string text;
  std::getline(arguments, text, '\0');  // this skips the program's path, which may differ between jobs
  text.assign(std::istreambuf_iterator<char>(arguments), {});
  return fmt::format("{:08x}", checksum(text));
}

StartPoint find_start_point(Job& job, const TrainFlags& flags) {
  const Console console(job);
  const fs::path output = flags.output_dir, named = flags.checkpoints.resume_from_checkpoint;
  const bool requeued = job.broadcast(slurm_restart_count() > 0);
  const bool repeated = requeued || job.ask_first_rank([&] { return was_restarted_in(output); });
  const bool overwrite = flags.checkpoints.overwrite_output_dir && !repeated;
  if (flags.checkpoints.overwrite_output_dir && repeated) {
    console.note(fmt::format("the job was {}, so it resumes and ignores --overwrite_output_dir",
                             requeued ? "requeued" : "restarted"));
  }
  if (named.empty() && overwrite) return {.overwrites = true};
  job.together([&] {
    if (flags.checkpoints.may_resume || repeated || job.self().rank != 0 || checkpoint_steps(output).empty())
      return;
    throw Error(
        "{}: the output folder has checkpoints, and --resume_from_checkpoint is false. Leave that flag out "
        "to "
        "resume, or give --overwrite_output_dir or another --output_dir.",
        output.string());
  });

  const bool moved_on =
      !named.empty() && !overwrite && job.ask_first_rank([&] { return has_moved_on(output); });
  if (named.empty() || moved_on) {
    StartPoint start_point{.checkpoint = newest_in(job, output)};
    start_point.in_output = start_point.checkpoint.has_value();
    if (moved_on && !same_folder(named, output)) {
      console.note(
          fmt::format("this command has already resumed from {} and saved later checkpoints, so it goes on "
                      "from the newest; give --overwrite_output_dir to go back to that one again",
                      named.string()));
    }
    return start_point;
  }

  StartPoint start_point{.checkpoint = open_named(job, named), .chosen = !same_folder(named, output)};
  start_point.in_output =
      job.ask_first_rank([&] { return lies_in_output(start_point.checkpoint->folder, output, overwrite); });
  start_point.overwrites = overwrite && !start_point.in_output;
  return start_point;
}

ResumedSettings resolve_for(const StartPoint& start_point, const EngineFlags& flags, int ranks) {
  if (start_point.checkpoint) {
    const BatchSettings& saved = start_point.checkpoint->manifest.run.batch;
    const int64_t saved_groups = saved.global_size / (saved.micro_size * saved.accumulation);
    if (auto then = try_to_resolve(flags, ranks, saved_groups); then && then->settings.batch == saved) {
      BatchSettings& batch = then->settings.batch;
      const int groups = ranks / then->settings.activations.sequence_ranks;
      const int64_t share = (batch.global_size + groups - 1) / groups;
      batch.accumulation = (share + batch.micro_size - 1) / batch.micro_size;
      batch.micro_size = (share + batch.accumulation - 1) / batch.accumulation;
      return {then->settings, then->open, saved};
    }
  }
  const auto [settings, open] = resolve_asked(flags, ranks);
  return {settings, open, settings.batch};
}

}  // namespace strain
