#include "trainer/run/folder/output_folder.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/checkpoint/housekeeping.h"
#include "trainer/formats/peft.h"
#include "trainer/io/file.h"
#include "trainer/io/folder.h"
#include "trainer/io/hexadecimal.h"
#include "trainer/io/input_file.h"
#include "trainer/report/log_file.h"
#include "trainer/run/folder/folder_files.h"
#include "trainer/run/folder/model_switch.h"
#include "trainer/run/folder/run_logs.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

// This file exists from a run's start to its end. While it does, the user has already agreed to replace any
// model in the folder.
constexpr const char* kUnfinished = ".strain-unfinished";

constexpr std::string_view kStagedPrefix = "tmp-model-";
constexpr const char* kUnfinishedModel = "unfinished-model";

fs::path ensure_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw Error("{}: cannot make the output folder: {}. Give another --output_dir.", folder.string(),
                error.message());
  }
  return folder;
}

fs::path with_links_resolved(const fs::path& folder) {
  resolve_switch_links(folder);
  return folder;
}

// Returns whether this is a temporary file, NAME.TAG.partial, that a killed run's OutputFile has left.
bool is_partial(const fs::path& file) {
  const std::string tag = file.stem().extension(), name = file.stem().stem();
  return file.extension() == ".partial" && !tag.empty() && is_hexadecimal(tag.substr(1), 8) &&
         (is_log_name(name) || is_model_file(name) || name == kUnfinished || name == kLedgerFile);
}

bool is_staged_model(std::string_view name) {
  return name.starts_with(kStagedPrefix) && is_hexadecimal(name.substr(kStagedPrefix.size()), 16);
}

}  // namespace

OutputFolder::OutputFolder(fs::path folder, const Console& console)
    : folder_(std::move(folder)),
      console_(console),
      lock_(ensure_folder(folder_), [console](const std::string& text) { console.note(text); }),
      ledger_(with_links_resolved(folder_)),
      staged_(folder_ / fmt::format("{}{}", kStagedPrefix, lock_.token())) {}

void OutputFolder::check(const StartPoint& start_point, const RunFiles& run_files) const {
  refuse_clashes(folder_, ledger_, start_point, run_files);
  if (start_point.in_output || start_point.overwrites || is_present(folder_ / kUnfinished)) return;
  std::vector<fs::path> names{kWeightsFile, kAdapterWeightsFile, kMetricsLog};
  for (const std::string& name : names_in(folder_)) {
    // The Trainer of transformers writes this file into its checkpoints.
    if (step_in_name(name)) names.push_back(fs::path(name) / "trainer_state.json");
  }
  for (const fs::path& name : names) {
    if (std::error_code absent; !fs::exists(folder_ / name, absent)) continue;
    throw Error(
        "{}: the output folder already holds {}, and no checkpoint of strain's to resume from. Give another "
        "--output_dir, or --overwrite_output_dir to replace what is there.",
        folder_.string(), name.string());
  }
}

bool OutputFolder::has_finished(const StartPoint& start_point) const {
  const std::vector<int64_t> steps = checkpoint_steps(folder_);
  return start_point.in_output && !steps.empty() && steps.front() == start_point.step() &&
         !is_present(folder_ / kUnfinished) && holds_final_weights(folder_);
}

// If this is interrupted at any point, the folder still resumes, from either its old step or the new one.
void OutputFolder::begin(const StartPoint& start_point, RunFiles run_files, bool repeats_evaluation,
                         std::optional<int64_t> checkpoint_limit) {
  lock_.check();
  run_files_ = std::move(run_files);
  // The check is repeated because tokenizing and loading may have taken hours.
  refuse_clashes(folder_, ledger_, start_point, run_files_);
  clear_leftovers();
  for (const std::string& name : run_files_.logs) ledger_.enter_log(name);
  ledger_.save();
  write_file(folder_ / kUnfinished, "");
  retire_checkpoints(start_point);
  rewind_logs(start_point, repeats_evaluation);

  std::set<int64_t> inputs;
  for (const auto& [name, input] : entries_with_inputs(folder_, run_files_.inputs)) {
    if (const auto step = step_in_name(name)) inputs.insert(*step);
  }
  if (checkpoint_limit) pruner_.emplace(folder_, *checkpoint_limit, inputs);
}

void OutputFolder::clear_leftovers() const {
  remove_leftovers(folder_);
  for (const std::string& name : names_in(folder_)) {
    if (is_partial(name)) fs::remove(folder_ / name);
    if (!is_staged_model(name)) continue;
    // Without checkpoints, this model is all that remains of the run's work.
    if (holds_final_weights(folder_ / name) && checkpoint_steps(folder_).empty()) {
      console_.note(fmt::format("the model of an unfinished run is now in {}",
                                rename_to_free_name(folder_ / name, kUnfinishedModel).string()));
    } else {
      fs::remove_all(folder_ / name);
    }
  }
}

void OutputFolder::rewind_logs(const StartPoint& start_point, bool repeats_evaluation) {
  std::vector<const char*> outdated(kResultFiles.begin(), kResultFiles.end());
  if (!start_point.in_output) outdated.push_back(kEvaluationLog);
  for (const char* name : outdated) {
    if (owns(name)) fs::remove(folder_ / name);
  }
  const int64_t step = start_point.in_output ? start_point.step() : -1;
  keep_log_through(folder_ / kMetricsLog, step);
  if (owns(kEvaluationLog)) keep_log_through(folder_ / kEvaluationLog, repeats_evaluation ? step - 1 : step);
  if (!is_present(folder_ / kMetricsLog)) write_file(folder_ / kMetricsLog, "");
}

void OutputFolder::retire_checkpoints(const StartPoint& start_point) const {
  std::vector<int64_t> steps = checkpoint_steps(folder_);
  if (start_point.overwrites) std::ranges::reverse(steps);
  for (const int64_t step : steps) {
    const fs::path checkpoint = folder_ / checkpoint_name(step);
    // If the earlier run left no model, its newest checkpoint stays until this run has a verified one.
    const bool is_only_model = step == steps.back() && !holds_final_weights(folder_);
    if (!start_point.overwrites ? step <= start_point.step()
        : is_only_model         ? mark_replaced(checkpoint)
                                : remove_checkpoint(checkpoint))
      continue;
    const std::string name =
        set_aside(checkpoint, start_point.chosen || start_point.overwrites ? "superseded" : "damaged");
    console_.note(
        fmt::format("{} is now {}; remove it when you no longer need it", checkpoint.string(), name));
    // The superseded checkpoint keeps a copy of the log, whose later steps are about to be cut off.
    if (start_point.chosen && step == steps.front() && is_present(folder_ / kMetricsLog))
      fs::copy_file(folder_ / kMetricsLog, folder_ / name / kMetricsLog, fs::copy_options::skip_existing);
  }
}

void OutputFolder::log_start(const std::string& record) const { append(kStartsLog, record); }

void OutputFolder::log_step(const StepRecord& record) const { append(kMetricsLog, metrics_line(record)); }

void OutputFolder::log_evaluation(int64_t step, double epoch, const Scores& scores) const {
  append(kEvaluationLog, evaluation_line(step, epoch, scores));
}

void OutputFolder::flush_logs() const {
  lock_.check();
  for (const char* name : {kMetricsLog, kEvaluationLog}) flush_to_disk(folder_ / name);
}

void OutputFolder::prune(int64_t step, std::optional<int64_t> best_step) {
  lock_.check();
  remove_replaced(folder_);
  if (pruner_) pruner_->prune(step, best_step);
}

fs::path OutputFolder::stage_model() const {
  lock_.check();
  ensure_folder(staged_);
  for (const auto& [name, bytes] : run_files_.model_assets.value()) write_file(staged_ / name, bytes);
  return staged_ / final_weights_name(run_files_.model_assets.value());
}

void OutputFolder::publish_model(const std::string& weights_digest) {
  lock_.check();
  const ModelAssets& model_assets = run_files_.model_assets.value();
  try {
    // Files may have appeared in the folder during the run.
    refuse_clashes(folder_, ledger_, {}, {.model_assets = model_assets});
  } catch (const Error& clash) {
    throw Error("{} The trained model is saved in {}.", clash.what(), keep_unfinished_model().string());
  }
  const char* weights = final_weights_name(model_assets);
  std::map<std::string, FileFingerprint> fingerprints{
      {weights, fingerprint_file(staged_ / weights, weights_digest)}};
  for (const auto& [name, bytes] : model_assets) {
    if (!holds_bytes(folder_ / name, bytes)) fingerprints[name] = fingerprint_file(staged_ / name);
  }
  std::vector<std::string> obsolete = names_in(folder_);
  std::erase_if(obsolete, [&](const std::string& name) {
    return name == weights || model_assets.contains(name) || !is_model_file(name);
  });
  std::vector<std::string> changing = obsolete;
  for (const auto& [name, fingerprint] : fingerprints) {
    ledger_.enter(name, fingerprint);
    changing.push_back(name);
  }
  ledger_.save();
  switch_model(folder_, staged_, changing);
  for (const std::string& name : obsolete) ledger_.forget(name);
  for (const auto& [name, fingerprint] : fingerprints) {
    ledger_.forget(name);
    ledger_.enter(name, fingerprint);
  }
}

fs::path OutputFolder::keep_unfinished_model() const {
  return rename_to_free_name(staged_, kUnfinishedModel);
}

void OutputFolder::mark_finished() {
  flush_logs();
  for (const char* name : kResultFiles) {
    const bool is_ours = owns(name);
    ledger_.forget(name);
    if (is_ours) ledger_.enter(name, fingerprint_file(folder_ / name));
  }
  ledger_.save();
  fs::remove(folder_ / kUnfinished);
}

void OutputFolder::append(const char* name, const std::string& line) const {
  lock_.check();
  append_to_log(folder_ / name, line + '\n');
}

}  // namespace strain
