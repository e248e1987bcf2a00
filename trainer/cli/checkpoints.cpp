#include "trainer/cli/checkpoints.h"

#include <algorithm>
#include <cmath>
#include <csignal>

#include "trainer/checkpoint/housekeeping.h"
#include "trainer/formats/safetensors.h"
#include "trainer/io/input_file.h"
#include "trainer/memory/needs.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

enum Question : size_t { kSignalled, kOutOfTime, kSaveIsDue, kSaving, kSaveFailed };

// A busy NFS server's rate.
constexpr double kGuessedBytesPerSecond = 200e6;

// For the ranks to exit, and the batch script to requeue the job.
constexpr double kLeavingSeconds = 15;

// A run that has room for so many is more likely to be stopped, or tidied up after, than to fill the disk.
constexpr int64_t kPlentyOfCheckpoints = 100;

std::atomic<bool> signalled = false;

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

void stop_on(int signal) {
  struct sigaction action {};
  action.sa_handler = [](int) { signalled = true; };
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

Checkpoints::Checkpoints(const Setup& setup, Training& training)
    : setup_(setup),
      flags_(setup.flags.checkpoints),
      training_(training),
      layout_(setup.pretrained->model.units, training.plan(), setup.job.self().rank),
      newest_(setup.origin.step()),
      is_pruning_due_(setup.origin.in_output),
      save_seconds_(static_cast<double>(layout_.bytes()) / kGuessedBytesPerSecond) {
  setup.on_first_rank([&] {
    check_space();
    if (!setup.folder_is_shared) return;
    // A guess alone must not cost a short job most of its time.
    save_seconds_ = std::min(save_seconds_, limit_.emplace().seconds_left() / 10);
    if (!limit_->unknown()) return;
    setup.console.note(
        "warning: squeue does not tell when this job ends, so the run cannot save ahead of that. Give sbatch "
        "--signal=USR1@300.");
  });
  const SaverOptions options{setup.flags.output_dir, setup.token, choose_background(),
                             [&setup] { setup.folder->flush_logs(); }};
  setup.job.together([&] {
    saver_ = std::make_unique<Saver>(setup.job, *setup.device, training.engine(), training.plan(), layout_,
                                     setup.companions, options);
  });
  saved_at_ = voted_at_ = Clock::now();
}

Votes Checkpoints::vote() {
  longest_step_seconds_ = std::max(longest_step_seconds_, seconds_since(voted_at_));
  voted_at_ = Clock::now();
  Votes mine{};
  mine[kSignalled] = signalled ? 1 : 0;
  mine[kOutOfTime] = out_of_time() ? 1 : 0;
  mine[kSaving] = saver_->busy() ? 1 : 0;
  mine[kSaveFailed] = saver_->failed() ? 1 : 0;
  mine[kSaveIsDue] =
      setup_.leads() && flags_.save_minutes && seconds_since(saved_at_) >= 60 * *flags_.save_minutes ? 1 : 0;
  return mine;
}

bool Checkpoints::after_step(const StepResult& result) {
  const Votes& sums = result.votes;
  const int64_t step = training_.state().totals.steps;
  const bool stops = sums[kSignalled] > 0 || sums[kOutOfTime] > 0;
  // A save by the clock need not hold training up for the one before.
  const bool is_due = is_save_postponed_ || setup_.timeline->saves_after(step) ||
                      (sums[kSaveIsDue] > 0 && sums[kSaving] == 0);
  // In fp16 a finite loss whose gradient overflows is only the search for a loss scale.
  const bool is_suspect =
      !std::isfinite(result.loss) || (result.skipped && setup_.settings.precision != DType::kFp16);
  const bool saves = stops || (is_due && !is_suspect && !training_.done());
  is_save_postponed_ = is_due && !saves;
  if (sums[kSaveFailed] > 0 || (saves && sums[kSaving] > 0)) saver_->finish();
  announce();
  if (!result.skipped && !is_suspect && is_pruning_due_) prune();
  if (!saves) return false;

  const char* cause = sums[kSignalled] > 0 ? "a signal has come" : "the job's time is nearly up";
  if (!setup_.folder_is_shared) {
    setup_.job.together([&] {
      throw Error("{}, and the run cannot save, since the ranks do not share the output folder.", cause);
    });
  }
  if (stops) setup_.console.say("{}, so the run saves step {} and stops", cause, step);
  save();
  if (!stops) return false;
  finish_saving();
  setup_.console.say("stopped after step {}; the same command resumes", step);
  return true;
}

void Checkpoints::save_last() {
  finish_saving();
  if (!saves_at_end() || newest_ == training_.state().totals.steps) return;
  save();
  finish_saving();
}

void Checkpoints::save() {
  saver_->save(training_.state());
  saved_at_ = Clock::now();
  unannounced_ = newest_ = training_.state().totals.steps;
  unproven_.push_back(newest_);
  is_pruning_due_ = true;
  announce();
}

void Checkpoints::prune() {
  unproven_.clear();
  is_pruning_due_ = false;
  if (OutputFolder* folder = setup_.folder.get())
    saver_->then([folder, step = newest_] { folder->prune(step); });
}

void Checkpoints::finish_saving() {
  saver_->finish();
  announce();
}

std::string Checkpoints::set_aside_unproven() {
  finish_saving();
  std::string sentence;
  setup_.on_first_rank([&] {
    const fs::path output = setup_.flags.output_dir;
    setup_.folder->guard().check();
    for (const int64_t step : unproven_) {
      if (!is_checkpoint(output / checkpoint_name(step))) continue;
      setup_.console.note(fmt::format("{} holds the diverged weights, and is now {}", checkpoint_name(step),
                                      set_aside(output / checkpoint_name(step), "diverged")));
    }
    const std::vector<int64_t> steps = checkpoint_steps(output);
    const bool has_updated = training_.state().counters.updates > setup_.start.counters.updates;
    sentence = steps.empty() ? "There is no checkpoint to go back to."
               : has_updated ? fmt::format("With --accept_changes, the run then resumes from {}.",
                                           (output / checkpoint_name(steps.front())).string())
                             : "No step has succeeded since the resume, so give --resume_from_checkpoint an "
                               "earlier checkpoint.";
  });
  return sentence;
}

// Were the newest checkpoint an earlier one, the same command would train again from there.
bool Checkpoints::saves_at_end() const {
  return flags_.save_strategy != SaveStrategy::kNo || flags_.save_minutes || setup_.origin.in_output;
}

void Checkpoints::check_space() const {
  const fs::path output = setup_.flags.output_dir;
  int64_t beside_weights = 0;
  for (const auto& [name, bytes] : setup_.companions) beside_weights += std::ssize(bytes);
  const int64_t each = layout_.bytes() + beside_weights;
  const int64_t model = layout_.bytes() / std::ssize(kStates) + beside_weights;
  std::error_code unknown;
  const fs::space_info space = fs::space(output, unknown);
  if (unknown || space.capacity == 0) return;

  // Those that are there give their room to new ones, and one is written before the oldest is pruned.
  const std::vector<int64_t> steps = checkpoint_steps(output);
  const Origin& origin = setup_.origin;
  const int64_t there =
      origin.overwrites ? 0
                        : std::ranges::count_if(steps, [&](int64_t step) { return step <= origin.step(); });
  // Of a run that is overwritten and has left no model, the newest checkpoint stays for now.
  const bool keeps_newest = !steps.empty() && !is_present(output / kWeightsFile);
  const std::vector<int64_t> removed(origin.overwrites ? steps.begin() + (keeps_newest ? 1 : 0) : steps.end(),
                                     steps.end());
  const int64_t room = static_cast<int64_t>(space.available) + reclaimable_bytes(output, removed);
  int64_t ahead = setup_.timeline->saves_ahead() + (!training_.done() && saves_at_end() ? 1 : 0);
  if (const auto limit = flags_.save_total_limit; limit && ahead > 0) {
    const int64_t most = std::max<int64_t>(1, *limit + 1 - there);
    ahead = flags_.save_minutes ? most : std::min(ahead, most);
  }
  if (room >= model && (room - model) / each >= ahead) return;
  const int64_t more_fit = std::max<int64_t>(0, room - model) / each;
  const std::string shortfall = fmt::format(
      "{}: {} checkpoint{} of {} at a time and the model of {} do not fit the {} that is free. Free some "
      "space, or give {}.",
      output.string(), ahead, ahead == 1 ? "" : "s", size_text(each), size_text(model), size_text(room),
      more_fit > 0 && there + more_fit > 1 ? fmt::format("--save_total_limit {}", there + more_fit - 1)
                                           : "another --output_dir");
  if (flags_.save_total_limit || more_fit < kPlentyOfCheckpoints) throw Error("{}", shortfall);
  setup_.console.note("warning: " + shortfall);
}

// A run that saves only as it ends has nothing to overlap.
bool Checkpoints::choose_background() const {
  if (setup_.timeline->saves_ahead() == 0 && !flags_.save_minutes) return false;
  const int64_t copy_bytes = Saver::snapshot_bytes(training_.plan());
  const bool fits = flags_.save_in_background && copy_bytes <= training_.spare_host_bytes();
  const bool all_fit = std::ranges::count(setup_.job.exchange(fits ? "fits" : ""), "") == 0;
  const std::string copy = fmt::format("a copy of {} a rank", size_text(copy_bytes));
  std::string way = all_fit ? "in the background from " + copy : "while training waits";
  if (!all_fit && flags_.save_in_background) way += ": the host has no room for " + copy;
  setup_.console.say("saves   {} each, {}", size_text(layout_.bytes()), way);
  return all_fit;
}

// Whether one more step, a save that is under way and a last one might not fit.
bool Checkpoints::out_of_time() const {
  return limit_ && limit_->seconds_left() < 2 * (longest_step_seconds_ + save_seconds_) + kLeavingSeconds;
}

void Checkpoints::announce() {
  if (!unannounced_ || saver_->busy() || saver_->failed()) return;
  save_seconds_ = saver_->seconds();
  setup_.console.say("saved {} in {:.1f} s",
                     (fs::path(setup_.flags.output_dir) / checkpoint_name(*unannounced_)).string(),
                     save_seconds_);
  unannounced_.reset();
}

}  // namespace strain
