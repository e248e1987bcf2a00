#include "trainer/run/reference/for_training.h"

#include "trainer/checkpoint/stored_state.h"
#include "trainer/models/example_flops.h"
#include "trainer/report/progress.h"
#include "trainer/run/abort_on_failure.h"
#include "trainer/run/consistency.h"
#include "trainer/tasks/task.h"

namespace strain {
namespace {

constexpr double kSecondsBetweenReferenceSaves = 60;

// Returns this rank's micro-batches of the steps that are left, with each example only the first time that it
// comes. They are training's own, so they fit in memory and are rounded alike: the first step's margins are
// 0.
ReferencePass::Batches batches_ahead(const PreparedRun& run, const Sampler& sampler, const BatchFits& fits,
                                     const DataGroup& group) {
  const Dataset& data = *run.data.train;
  const BatchSettings& batch = run.settings.batch;
  ReferencePass::Batches batches;
  std::vector<bool> has_come(data.size());
  int64_t examples = 0;
  const auto add_step = [&](std::vector<int64_t> records) {
    std::erase_if(records, [&](int64_t record) { return has_come[record]; });
    if (records.empty()) return;
    for (const int64_t record : records) has_come[record] = true;
    examples += std::ssize(records);
    std::ranges::move(
        distribute_examples(data, records, group.index, group.count, batch.accumulation, batch.micro_size,
                            fits, example_flops(run.model().dimensions, data)),
        std::back_inserter(batches));
  };
  // The last check of the weights may use the run's first examples, even after a resume.
  if (run.start.totals.steps > 0)
    add_step(sampler.records_from(0, std::min<int64_t>(group.count, batch.global_size)));
  int64_t position = run.start.totals.records;
  for (int64_t step = run.start.totals.steps; step < run.start.total_steps && examples < data.size();
       ++step) {
    const std::vector<int64_t> records = sampler.records_from(position, batch.global_size);
    position += std::ssize(records);
    add_step(records);
  }
  return batches;
}

// A run may resume with its own output as --model_name_or_path, since it usually needs only the checkpoint.
void require_starting_weights(const PreparedRun& run) {
  const auto digest_in = [](const std::vector<ComparedSetting>& settings) {
    return std::ranges::find(settings, kStartingWeights, &ComparedSetting::name)->value;
  };
  if (digest_in(settings_of_inputs(run.flags, *run.pretrained, run.data, {})) ==
      digest_in(run.start.compared_settings))
    return;
  throw Error(
      "{}: this is not the model that the run began with, which is needed as the reference of further pairs. "
      "Give that model as --model_name_or_path; the run still resumes from its checkpoint.",
      run.flags.model.model_name_or_path);
}

}  // namespace

ReferenceFiller::ReferenceFiller(Reference& reference, const PreparedRun& run, const Sampler& sampler,
                                 const MemoryBudget& budget, const DataGroup& group)
    : reference_(reference), run_(run), file_(run), pass_(run.job, reference) {
  if (!run.task.reference_loss()) return;
  Job& job = run.job;
  reference = file_.load();
  pass_.add(*run.data.train,
            job.make_together([&] { return batches_ahead(run, sampler, budget.training_fits, group); }),
            group.is_first_member());
  if (const Dataset* held_out = run.data.held_out.get()) {
    pass_.add(*held_out, job.make_together([&] {
      return evaluation_batches(*held_out, held_out->size(), run.flags.evaluation.per_device_eval_batch_size,
                                budget.scoring_fits, group.index, group.count);
    }),
              group.is_first_member());
  }
  if (pass_.examples_left() > 0 && run.start_point.checkpoint)
    job.together([&] { require_starting_weights(run); });
}

bool ReferenceFiller::compute_missing(Engine& engine, Communicator& communicator, TimeBudget& time_budget) {
  if (pass_.examples_left() == 0) return true;
  const std::optional<Checkpoint>& checkpoint = run_.start_point.checkpoint;
  Parameters& parameters = engine.parameters();
  if (checkpoint) run_.job.together([&] { parameters.load(run_.pretrained->weights); });
  Inference inference(run_.model(), parameters, *run_.device, communicator);
  if (!abort_on_failure(run_.job, [&] { return run_pass(inference, time_budget); })) return false;
  if (checkpoint)
    run_.job.together(
        [&] { parameters.load(stored_state(*checkpoint, State::kMaster, run_.model().units)); });
  return true;
}

bool ReferenceFiller::run_pass(Inference& inference, TimeBudget& time_budget) {
  const Console console(run_.job);
  const int64_t total = pass_.examples_left();
  console.say("reference  computing the starting model's log-probabilities for {} pair{}", total,
              total == 1 ? "" : "s");
  const Stopwatch since_start;
  Stopwatch since_save;
  while (true) {
    pass_.advance(inference, run_.task.reference_loss());
    const int64_t left = pass_.examples_left();
    if (left == 0) break;
    const std::vector<double> votes =
        inference.sum(std::array{has_stop_signal() || time_budget.is_running_out({}) ? 1.0 : 0.0,
                                 since_save.seconds() >= kSecondsBetweenReferenceSaves ? 1.0 : 0.0});
    const bool stops = votes[0] > 0, is_save_due = votes[1] > 0;
    if (!stops && !is_save_due) continue;
    file_.save(reference_);
    since_save = {};
    console.say(
        "reference  {} of {} pairs, {} left", total - left, total,
        clock_time(since_start.seconds() * static_cast<double>(left) / static_cast<double>(total - left)));
    if (!stops) continue;
    console.say("stopped by a signal or the job's time limit; the same command resumes");
    return false;
  }
  file_.save(reference_);
  return true;
}

}  // namespace strain
