#include "trainer/run/saving/checkpoints.h"

#include "trainer/checkpoint/housekeeping.h"
#include "trainer/run/saving/disk_space.h"

namespace strain {
namespace {

int64_t tensor_bytes(const PreparedRun& run, const Layout& layout) {
  return layout.bytes() / (run.flags.checkpoints.save_only_model ? std::ssize(kStates) : 1);
}

// A resumed run always does. Otherwise its newest checkpoint would stay an earlier one, and the same command
// would train again from there.
bool saves_at_end(const PreparedRun& run) {
  const CheckpointFlags& flags = run.flags.checkpoints;
  return flags.save_strategy != SaveStrategy::kNo || flags.save_minutes || run.start_point.in_output;
}

std::optional<int64_t> best_step_of(const RunState& state) {
  return state.best && state.best->checkpoint ? std::optional(state.best->checkpoint->step) : std::nullopt;
}

void require_disk_space(const PreparedRun& run, const Layout& layout) {
  const std::optional<DiskSpace> space = measure_disk_space(run.flags.output_dir, run.start_point);
  if (!space) return;
  int64_t other_bytes = run.other_weights.bytes();
  for (const auto& [name, bytes] : run.model_assets()) other_bytes += std::ssize(bytes);
  const bool has_steps_left = run.start.totals.steps < run.start.total_steps;
  const DiskNeeds needs{
      .checkpoint_bytes = tensor_bytes(run, layout) + other_bytes,
      .model_bytes = layout.bytes() / std::ssize(kStates) + other_bytes,
      .saves_ahead = run.timeline.saves_ahead() + (has_steps_left && saves_at_end(run) ? 1 : 0)};
  if (const auto warning = check_disk_space(run.flags.output_dir, needs, *space, run.flags.checkpoints))
    Console(run.job).note(*warning);
}

// Saving in the background needs a copy of the rank's state in the host's memory. The user is told the
// choice.
bool choose_background(const PreparedRun& run, const MemoryPlan& memory, const Layout& layout) {
  const CheckpointFlags& flags = run.flags.checkpoints;
  if (run.timeline.saves_ahead() == 0 && !flags.save_minutes)
    return false;  // there is no training to overlap
  const int64_t copy_bytes = Saver::snapshot_bytes(memory.plan);
  const bool fits = run.job.all_of(flags.save_in_background && copy_bytes <= memory.budget.spare_host_bytes);
  const std::string copy = fmt::format("a copy of {} per rank", size_text(copy_bytes));
  std::string way = fits ? "in the background from " + copy : "while training waits";
  if (!fits && flags.save_in_background) way += ": the host has no room for " + copy;
  Console(run.job).say("saves   {} each, {}", size_text(tensor_bytes(run, layout)), way);
  return fits;
}

}  // namespace

Checkpoints::Checkpoints(const PreparedRun& run, const MemoryPlan& memory, Engine& engine)
    : run_(run),
      console_(run.job),
      layout_(run.model().units, memory.plan, engine.slice(), run.other_weights),
      newest_step_(run.start_point.step()),
      is_newest_in_output_(run.start_point.in_output),
      best_step_(best_step_of(run.start)),
      is_pruning_due_(run.start_point.in_output) {
  run.job.on_first_rank([&] { require_disk_space(run, layout_); });
  const SaverOptions options{run.flags.output_dir, run.folder.token(),
                             choose_background(run, memory, layout_),
                             [files = run.folder.files()] { files->flush_logs(); }};
  saver_ = run.job.make_together([&] {
    return std::make_unique<Saver>(run.job, *run.device, engine, memory.plan, layout_, run.model_assets(),
                                   options);
  });
  since_last_save_ = {};
}

bool Checkpoints::has_timer_expired() const {
  const std::optional<double> minutes = run_.flags.checkpoints.save_minutes;
  return run_.job.is_first() && minutes && since_last_save_.seconds() >= 60 * *minutes;
}

void Checkpoints::save(const RunState& state, bool is_to_resume) {
  saver_->save(state, /*with_optimizer=*/is_to_resume || !run_.flags.checkpoints.save_only_model);
  since_last_save_ = {};
  unreported_step_ = newest_step_ = state.totals.steps;
  is_newest_in_output_ = true;
  best_step_ = best_step_of(state);
  unverified_steps_.push_back(newest_step_);
  is_pruning_due_ = true;
  report_progress();
}

void Checkpoints::save_if_missing(const RunState& state) {
  if (has(state.totals.steps)) return;
  wait();
  save(state);
}

void Checkpoints::save_and_stop(const RunState& state, std::string_view cause) {
  if (!run_.folder.is_shared()) {
    run_.job.together([&] {
      throw Error("{}, and the run cannot save, since the ranks do not share the output folder.", cause);
    });
  }
  console_.say("{}, so the run saves step {} and stops", cause, state.totals.steps);
  save(state, /*is_to_resume=*/true);
  wait();
  console_.say("stopped after step {}; the same command resumes", state.totals.steps);
}

void Checkpoints::save_last(const RunState& state) {
  wait();
  if (!saves_at_end(run_) || newest_step_ == state.totals.steps) return;
  save(state);
  wait();
}

void Checkpoints::wait() {
  saver_->finish();
  report_progress();
}

void Checkpoints::report_progress() {
  if (!unreported_step_ || is_busy() || has_failed()) return;
  save_seconds_ = saver_->seconds();
  const auto folder = std::filesystem::path(run_.flags.output_dir) / checkpoint_name(*unreported_step_);
  console_.say("saved {} in {:.1f} s", folder.string(), saver_->seconds());
  unreported_step_.reset();
}

void Checkpoints::mark_verified() {
  if (is_pruning_due_) prune();
}

void Checkpoints::prune() {
  unverified_steps_.clear();
  is_pruning_due_ = false;
  if (OutputFolder* files = run_.folder.files())
    saver_->then([files, step = newest_step_, best = best_step_] { files->prune(step, best); });
}

std::string Checkpoints::set_aside_unverified(const RunState& state) {
  wait();
  std::string sentence;
  run_.folder.on_first_rank([&](const OutputFolder& files) {
    const std::filesystem::path output = run_.flags.output_dir;
    files.folder_lock().check();
    for (const int64_t step : unverified_steps_) {
      if (!is_checkpoint(output / checkpoint_name(step))) continue;
      console_.note(fmt::format("{} holds the diverged weights, and is now {}", checkpoint_name(step),
                                set_aside(output / checkpoint_name(step), "diverged")));
    }
    const std::vector<int64_t> steps = checkpoint_steps(output);
    if (steps.empty()) {
      sentence = "There is no checkpoint to go back to.";
    } else if (state.counters.updates > run_.start.counters.updates) {
      sentence = fmt::format("With --accept_changes, the run then resumes from {}.",
                             (output / checkpoint_name(steps.front())).string());
    } else {
      sentence =
          "No step has succeeded since the resume, so give --resume_from_checkpoint an earlier checkpoint.";
    }
  });
  return sentence;
}

}  // namespace strain
