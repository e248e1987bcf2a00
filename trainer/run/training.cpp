// The training loop.
#include "trainer/run/training.h"

#include <cmath>
#include <csignal>

#include "runtime/host_warnings.h"
#include "trainer/kernels/random.h"
#include "trainer/models/batch.h"
#include "trainer/run/abort_on_failure.h"
#include "trainer/run/final_model.h"
#include "trainer/run/load.h"
#include "trainer/run/reference/for_training.h"
#include "trainer/run/run_log.h"
#include "trainer/run/saving/best_checkpoint.h"
#include "trainer/run/saving/best_model.h"
#include "trainer/run/saving/checkpoints.h"
#include "trainer/run/saving/save_policy.h"
#include "trainer/run/saving/stop_conditions.h"
#include "trainer/tasks/task.h"

namespace strain {
namespace {

// Every rank runs the same loop, and makes the same calls in the same order.
struct TrainingLoop {
  const PreparedRun& run;
  const Sampler& sampler;
  const Evaluator* evaluator;  // null if nothing is held out
  Communicator& communicator;
  DataGroup group;
  const MemoryPlan& memory;
  Engine& engine;
  Checkpoints& checkpoints;
  TimeBudget& time_budget;
  RunLog& log;
  const Loss task_loss;

  RunState state = run.start;
  SavePolicy save_policy;
  int64_t sound_position = 0;  // where in the data the latest step that was not skipped began
  std::optional<Evaluation> latest_evaluation;

  RunEnd train() {
    state.split_above_bytes = memory.budget.split_above_bytes;
    state.best = resume_best(run);
    while (state.totals.steps < state.total_steps) {
      measure_baseline(evaluate_if_due(/*will_save=*/false));
      if (stops_early()) break;
      const StepResult result = train_step(state.totals.steps + 1);
      if (result.too_many_overflows) return finish(/*gave_up=*/true);
      if (save_if_due(result).stops) return RunEnd::kStopped;
    }
    return finish(/*gave_up=*/false);
  }

  StepResult train_step(int64_t step) {
    const Stopwatch stopwatch;

    // Every rank draws the same global batch, and keeps its share of it as micro-batches.
    const std::vector<int64_t> records =
        sampler.records_from(state.totals.records, run.settings.batch.global_size);
    const StepBatches batches = micro_batches(step, records);

    // The engine runs the forward and backward passes, reduces the gradients and starts the update.
    const StepResult result =
        engine.step(batches.mine, state.total_steps, [&] { return my_events().to_votes(); });
    if (!result.skipped) sound_position = state.totals.records;

    const StepRecord record = describe_step(step, records, batches, result, stopwatch.seconds());
    state.totals.add(record);
    state.counters = engine.counters();
    log.step(record, state.totals);
    log.work_of_ranks(result.previous_work);
    return result;
  }

  // No checkpoint is removed, and no model replaced, until the last weights have proved sound.
  RunEnd finish(bool gave_up) {
    if (!weights_are_sound()) fail_as_diverged(run, state, checkpoints.set_aside_unverified(state));
    if (gave_up || ends_in_skipped_steps(state.counters, run.settings)) {
      checkpoints.wait();
      fail_for_skipped_steps(run, state, engine, memory.plan);
    }
    if (state.best) evaluate_if_due(/*will_save=*/run.flags.checkpoints.save_strategy != SaveStrategy::kNo);
    checkpoints.save_last(state);

    const std::optional<Evaluation> best = go_back_to_best();
    const StagedModel model(run, engine, memory.plan);
    const std::optional<double> held_out_loss =
        best ? loss_of(best->scores) : evaluate_if_due(/*will_save=*/false);
    if (held_out_loss && !std::isfinite(*held_out_loss)) fail_for_held_out_loss(run, state, model);
    model.publish();
    const std::optional<LossChange> change = compare_with_baseline(held_out_loss, best.has_value());

    checkpoints.prune();
    checkpoints.wait();
    log.finish(state.totals, change, best);
    return RunEnd::kFinished;
  }

  StepBatches micro_batches(int64_t step, std::span<const int64_t> records) const {
    const BatchSettings& batch = run.settings.batch;
    const Share share{group.index, group.count, batch.accumulation, batch.micro_size,
                      memory.budget.training_fits};
    const uint64_t key = derive(run.flags.seed, step);
    return make_step(
        run.model(), *run.data.train, records, share,
        {.device = torch_device(*run.device),
         .loss_scale = engine.loss_scale(),
         .group = sequence_group(),
         .draw = ~key,
         .dropout_key = run.task.uses_dropout(run.flags.data.recipe) ? std::optional(key) : std::nullopt,
         .loss = task_loss,
         .neftune_alpha = static_cast<float>(run.flags.neftune_noise_alpha),
         .router_aux_loss_coef = run.flags.router_aux_loss_coef});
  }

  StepRecord describe_step(int64_t step, std::span<const int64_t> records, const StepBatches& batches,
                           const StepResult& result, double seconds) const {
    return {.step = step,
            .epoch = run.timeline.epoch_after(step),
            .loss = result.loss,
            .learning_rate = result.learning_rate,
            .grad_norm = result.grad_norm,
            .tokens = batches.tokens,
            .records = std::ssize(records),
            .seconds = seconds,
            .skipped = result.skipped,
            .loss_scale = is_fp16() ? std::optional(result.loss_scale) : std::nullopt,
            .flops = batches.flops,
            .metrics = {result.sums.begin(), result.sums.end()}};
  }

  RankEvents my_events() {
    return {.signalled = has_stop_signal(),
            .out_of_time = time_budget.is_running_out(checkpoints.save_seconds()),
            .timer_expired = checkpoints.has_timer_expired(),
            .is_saving = checkpoints.is_busy(),
            .save_failed = checkpoints.has_failed()};
  }

  SaveDecision save_if_due(const StepResult& result) {
    const int64_t step = state.totals.steps;
    const RankEvents events = RankEvents::from_votes(result.votes);
    // In fp16 a finite loss whose gradient overflows is only part of the search for a loss scale.
    const StepOutcome outcome{.is_scheduled = run.timeline.saves_after(step),
                              .is_last = step == state.total_steps,
                              .is_suspect = !std::isfinite(result.loss) || (result.skipped && !is_fp16())};
    const SaveDecision decision = save_policy.after_step(outcome, events);

    if (decision.waits) checkpoints.wait();
    checkpoints.report_progress();
    if (!result.skipped && !outcome.is_suspect) checkpoints.mark_verified();
    if (decision.stops) {
      checkpoints.save_and_stop(state,
                                events.signalled ? "a signal was received" : "the job's time is nearly up");
    } else if (decision.saves) {
      // A checkpoint records which one is the best, so its own step is evaluated first.
      if (state.best) evaluate_if_due(/*will_save=*/true);
      if (!checkpoints.has(step)) checkpoints.save(state);
    }
    return decision;
  }

  // Returns the held-out loss if an evaluation is due, and evaluates each step only once. `will_save` says
  // whether the caller is about to save this step.
  std::optional<double> evaluate_if_due(bool will_save) {
    const int64_t step = state.totals.steps;
    if (evaluator == nullptr || !run.timeline.evaluates_after(step)) return std::nullopt;
    if (latest_evaluation && latest_evaluation->step == step) return loss_of(latest_evaluation->scores);
    const Stopwatch stopwatch;
    Inference model = inference();
    const Scores scores = evaluator->evaluate(model, memory.budget);
    latest_evaluation = {step, scores, run.data.held_out->size(), stopwatch.seconds()};
    log.evaluation(state.totals, scores, latest_evaluation->seconds);

    const CheckpointFlags& flags = run.flags.checkpoints;
    const bool has_checkpoint = will_save || flags.saves_each_best() || checkpoints.has(step);
    const bool is_best =
        state.best && judge_evaluation(*state.best, *latest_evaluation, flags.best, has_checkpoint);
    if (is_best && flags.saves_each_best()) checkpoints.save_if_missing(state);
    return loss_of(scores);
  }

  bool stops_early() const {
    if (!is_out_of_patience(state.best, run.flags.checkpoints.best)) return false;
    const int64_t count = state.best->evaluations_without_gain;
    Console(run.job).say("stopping early after step {}: {} evaluation{} in a row did not improve on {}",
                         state.totals.steps, count, count == 1 ? "" : "s", state.best->criterion);
    return true;
  }

  // If the run is to end on an earlier checkpoint, this takes its weights and returns its evaluation.
  std::optional<Evaluation> go_back_to_best() {
    if (!state.best || !state.best->checkpoint) return std::nullopt;
    const BestModelFlags& flags = run.flags.checkpoints.best;
    const Evaluation& best = *state.best->checkpoint;
    Console(run.job).say("best    {}, with {} {:.4f}{}", checkpoint_name(best.step), flags.metric,
                         metric_of(best.scores, flags),
                         flags.load_at_end ? "; the run ends on its weights" : "");
    if (!flags.load_at_end || best.step == state.totals.steps) return std::nullopt;
    restore_master_weights(run, engine, best.step);
    return best;
  }

  // A run remembers its first held-out loss, to say at its end whether it has done harm. If the user has not
  // asked for an evaluation at the start, a sample of the held-out examples serves. A run that may end on an
  // earlier checkpoint knows only that one's loss on all of them, so it takes all.
  void measure_baseline(std::optional<double> loss) {
    if (evaluator == nullptr || state.baseline) return;
    if (!loss && run.flags.checkpoints.best.load_at_end) loss = loss_on(run.data.held_out->size());
    state.baseline = {state.totals.steps, loss ? *loss : sample_loss(), !loss, run.data.held_out_fingerprint};
  }

  std::optional<LossChange> compare_with_baseline(std::optional<double> loss, bool has_gone_back) {
    const std::optional<Baseline>& first = state.baseline;
    if (!loss || !first || (has_gone_back && first->is_sample)) return std::nullopt;
    const int64_t all = run.data.held_out->size(),
                  compared = first->is_sample ? evaluator->sample_size() : all;
    return LossChange{first->step, first->loss, compared < all ? sample_loss() : *loss, compared};
  }

  double sample_loss() { return loss_on(evaluator->sample_size()); }

  double loss_on(int64_t example_count) {
    Inference model = inference();
    return evaluator->loss(model, memory.budget, example_count);
  }

  // Whether the weights give a finite loss and gradient on examples that gave them before. The loss is not
  // scaled, so in fp16 only an overflow that no loss scale could cure counts.
  bool weights_are_sound() {
    const std::vector<int64_t> records =
        sampler.records_from(sound_position, std::min<int64_t>(group.count, run.settings.batch.global_size));
    const StepBatches probe = make_step(run.model(), *run.data.train, records, {group.index, group.count},
                                        {.device = torch_device(*run.device),
                                         .group = sequence_group(),
                                         .draw = run.flags.seed,
                                         .loss = task_loss});
    return engine.gives_finite_gradient(probe.mine.front().get());
  }

  Inference inference() { return {run.model(), engine.parameters(), *run.device, communicator}; }
  ops::SequenceGroup sequence_group() const { return {group.members, &run.device->compute()}; }
  bool is_fp16() const { return run.settings.precision == DType::kFp16; }
};

std::unique_ptr<const Evaluator> make_evaluator(const PreparedRun& run, const Reference& reference) {
  if (!run.data.held_out) return nullptr;
  return std::make_unique<Evaluator>(run.job, *run.data.held_out, run.flags.data.recipe, run.flags.evaluation,
                                     *run.pretrained, run.flags.seed, reference, run.data.held_out_parts);
}

}  // namespace

RunEnd train_model(PreparedRun& run) {
  Job& job = run.job;
  const Sampler sampler(run.data.train->size(),
                        run.flags.no_shuffle ? std::nullopt : std::optional(run.flags.seed));
  Reference reference;
  const std::unique_ptr<const Evaluator> evaluator = make_evaluator(run, reference);
  if (run.device->is_gpu() && job.self().size > 1)
    Console(job).notes(host_warnings(job, /*for_any_job=*/false));
  const std::unique_ptr<Communicator> communicator = connect(job, *run.device);
  const MemoryPlan memory = plan_memory(run, *communicator, sampler, evaluator.get());
  const DataGroup group = data_group(*communicator, memory.plan);
  describe_run(run, *communicator, memory);
  const std::unique_ptr<Engine> engine = load_engine(run, *communicator, memory);
  abort_on_failure(job, [&] {
    require_best_metric(run, evaluator.get(), {run.model(), engine->parameters(), *run.device, *communicator},
                        memory.budget);
  });
  Checkpoints checkpoints(run, memory, *engine);
  ReferenceFiller filler(reference, run, sampler, memory.budget, group);
  TimeBudget time_budget(run, checkpoints.bytes_each());
  RunLog log(run, *communicator);

  save_and_stop_on(SIGTERM);  // until now there was nothing to save
  if (!filler.compute_missing(*engine, *communicator, time_budget)) return RunEnd::kStopped;
  TrainingLoop loop{run,
                    sampler,
                    evaluator.get(),
                    *communicator,
                    group,
                    memory,
                    *engine,
                    checkpoints,
                    time_budget,
                    log,
                    run.task.loss({run.flags.data.recipe, run.model(), &reference})};
  return abort_on_failure(job, [&] { return loop.train(); });
}

}  // namespace strain
