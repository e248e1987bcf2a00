#include "trainer/cli/training.h"

#include <chrono>
#include <cmath>

#include "runtime/host_warnings.h"
#include "trainer/checkpoint/export.h"
#include "trainer/checkpoint/stored_state.h"
#include "trainer/cli/memory_check.h"
#include "trainer/cli/run_record.h"
#include "trainer/formats/safetensors.h"
#include "trainer/kernels/random.h"
#include "trainer/memory/gpu_reserve.h"
#include "trainer/models/batch.h"
#include "trainer/zero/warm_up.h"

namespace strain {
namespace {

double mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

Training::Training(const Setup& setup)
    : setup_(setup),
      state_(setup.start),
      sampler_(setup.inputs.train->size(),
               setup.flags.no_shuffle ? std::nullopt : std::optional(setup.flags.seed)) {
  Job& job = setup.job;
  const TrainFlags& flags = setup.flags;
  const Inputs& inputs = setup.inputs;
  job.together([&] {
    if (inputs.held_out)
      evaluator_.emplace(*inputs.held_out, flags.data.recipe, flags.evaluation, *setup.pretrained,
                         flags.seed);
  });
  if (evaluator_) setup.console.notes(evaluator_->notes());
  if (setup.device->is_gpu() && job.self().size > 1)
    setup.console.notes(host_warnings(job, /*for_any_job=*/false));
  communicator_ = connect(job, *setup.device);
  plan_memory();
  describe();
  job.together([&] { load(); });
  for (const std::string& fallback : engine_->fallbacks()) setup.console.note(fallback);
}

void Training::begin() {
  const TrainFlags& flags = setup_.flags;
  const std::string start = describe_start(setup_.job, *setup_.device, *communicator_, flags, setup_.settings,
                                           state_, setup_.origin);
  setup_.on_first_rank([&] {
    setup_.folder->begin(setup_.origin, setup_.footprint,
                         evaluator_ && setup_.timeline->evaluates_after(state_.totals.steps),
                         flags.checkpoints.save_total_limit);
    setup_.folder->log_start(start);
    const RunOutline outline{
        flags.output_dir, state_.total_steps, setup_.inputs.train->size(),
        plan_.ranks,      state_.totals,      evaluator_ ? setup_.inputs.held_out->size() : 0};
    reporter_.emplace(setup_.console, flags.report, setup_.settings, *setup_.device, outline);
  });
}

StepResult Training::step(const std::function<Votes()>& vote) {
  const auto start = std::chrono::steady_clock::now();
  const Settings& settings = setup_.settings;
  const int64_t step = state_.totals.steps + 1;
  const std::vector<int64_t> records =
      sampler_.records_from(state_.totals.records, settings.batch.global_size);
  const Share share{setup_.job.self().rank, plan_.ranks, settings.batch.accumulation,
                    settings.batch.micro_size, budget_.training_fits};
  const uint64_t key = derive(setup_.flags.seed, step);
  const StepBatches batches = make_step(model(), *setup_.inputs.train, records, share,
                                        {torch_device(*setup_.device), engine_->loss_scale(), ~key, key});
  const StepResult result = engine_->step(batches.mine, state_.total_steps, vote);
  const StepRecord record{
      .step = step,
      .epoch = setup_.timeline->epoch_after(step),
      .loss = result.loss,
      .learning_rate = result.learning_rate,
      .grad_norm = result.grad_norm,
      .tokens = batches.tokens,
      .records = std::ssize(records),
      .seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
      .skipped = result.skipped,
      .loss_scale = settings.precision == DType::kFp16 ? std::optional(result.loss_scale) : std::nullopt,
      .flops = batches.flops};
  if (!result.skipped) sound_position_ = state_.totals.records;
  state_.totals.add(record);
  state_.counters = engine_->counters();
  is_hopeless_ = result.hopeless;
  if (result.skipped) {
    setup_.console.note(
        record.loss_scale && std::isfinite(result.loss)
            ? fmt::format("step {} is skipped: it overflowed at loss scale {}", step, result.loss_scale)
            : fmt::format("step {} is skipped: its gradient is not finite", step));
  }
  const bool printed = reporter_ && reporter_->step(record, state_.totals, setup_.timeline->logs_after(step));
  if ((printed || result.skipped) && setup_.folder) setup_.folder->log_step(record);
  return result;
}

void Training::evaluate_if_due() {
  if (!evaluator_) return;
  const std::optional<double> loss = evaluate();
  if (state_.baseline) return;
  state_.baseline = {state_.totals.steps, loss ? *loss : sample_loss(), !loss,
                     setup_.inputs.held_out_fingerprint};
}

// The held-out loss, if an evaluation was due.
std::optional<double> Training::evaluate() {
  const RunTotals& totals = state_.totals;
  if (!evaluator_ || !setup_.timeline->evaluates_after(totals.steps)) return std::nullopt;
  const auto start = std::chrono::steady_clock::now();
  const Scores scores = evaluator_->run(engine_->parameters(), *setup_.device, *communicator_);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  if (reporter_) reporter_->evaluation(totals, scores, took.count());
  if (setup_.folder) setup_.folder->log_evaluation(totals.steps, totals.epochs, scores);
  return loss_of(scores);
}

double Training::sample_loss() {
  return evaluator_.value().sample_loss(engine_->parameters(), *setup_.device, *communicator_);
}

// The loss is not scaled, so in fp16 only an overflow that no scale could cure counts.
bool Training::weights_are_sound() {
  const std::vector<int64_t> records = sampler_.records_from(
      sound_position_, std::min<int64_t>(plan_.ranks, setup_.settings.batch.global_size));
  const StepBatches probe =
      make_step(model(), *setup_.inputs.train, records, {setup_.job.self().rank, plan_.ranks},
                {.device = torch_device(*setup_.device), .draw = setup_.flags.seed});
  return engine_->gives_finite_gradient(probe.mine.front().get());
}

bool Training::ends_in_skipped_steps() const {
  return is_hopeless_ || strain::ends_in_skipped_steps(state_.counters, setup_.settings);
}

void Training::fail_as_diverged(const std::string& checkpoints) const {
  const bool is_fp16 = setup_.settings.precision == DType::kFp16;
  fail(fmt::format("the run has diverged: the model's loss or gradient is not finite. {} {}",
                   is_fp16 ? "Train in bf16, or lower the learning rate." : "Lower the learning rate.",
                   checkpoints));
}

void Training::fail_for_skipped_steps() {
  std::string kept;
  if (state_.counters.updates > 0) {
    stage_model();
    setup_.on_first_rank([&] {
      kept = fmt::format(" The weights from before those steps are in {}.",
                         setup_.folder->keep_unfinished_model().string());
    });
  }
  fail(fmt::format(
      "the run ends while its steps are being skipped, {} in a row, since their gradient is not finite. {}{}",
      state_.counters.loss_scale.overflows_in_a_row,
      setup_.settings.precision == DType::kFp16
          ? "Train in bf16, or start from a lower loss scale, or give the scale more steps to settle."
          : "Check those steps' records, or lower the learning rate.",
      kept));
}

void Training::fail(const std::string& cause) const {
  const RunTotals& totals = state_.totals;
  setup_.on_first_rank([&] {
    const bool has_earlier =
        std::filesystem::exists(std::filesystem::path(setup_.flags.output_dir) / kWeightsFile);
    throw Error("after {} step{}, {} of them skipped, {} No finished model is written{}.", totals.steps,
                totals.steps == 1 ? "" : "s", totals.skipped_steps, cause,
                has_earlier ? ", and the one in the output folder is an earlier one" : "");
  });
  throw JobFailed();
}

// Returns the weights' digest on the first rank.
std::string Training::stage_model() {
  std::optional<std::filesystem::path> weights;
  setup_.on_first_rank([&] { weights = setup_.folder->stage_model(); });
  return export_weights(setup_.job, *engine_, model().units, plan_, weights);
}

void Training::write_model() {
  const std::string digest = stage_model();
  const std::optional<double> loss = evaluate();
  if (loss && !std::isfinite(*loss)) {
    std::string kept;
    setup_.on_first_rank([&] { kept = setup_.folder->keep_unfinished_model(); });
    fail(fmt::format(
        "the held-out loss is not finite. Lower the learning rate, or train in bf16 if this was fp16. "
        "The weights are in {}.",
        kept));
  }
  setup_.on_first_rank([&] { setup_.folder->publish_model(digest); });
  const std::optional<Baseline>& first = state_.baseline;
  if (!loss || !first) return;
  const int64_t all = setup_.inputs.held_out->size(),
                records = first->is_sample ? evaluator_->sample_size() : all;
  held_out_change_ = {first->step, first->loss, records < all ? sample_loss() : *loss, records};
}

void Training::conclude() {
  setup_.on_first_rank([&] {
    reporter_.value().finish(state_.totals, held_out_change_);
    setup_.folder->mark_finished();
  });
}

// NCCL takes its buffers first, so that the check sees what they leave.
void Training::plan_memory() {
  const auto plan = [&](bool splits_steps) {
    return plan_training(model().units, setup_.settings, setup_.job.self().size,
                         padding_for(setup_.device->is_gpu()), splits_steps);
  };
  warm_up_collectives(setup_.job, *setup_.device, *communicator_, plan(/*splits_steps=*/false),
                      setup_.settings);
  const TrainingSteps steps{setup_.inputs.train.get(), &sampler_, state_.totals.records,
                            state_.total_steps - state_.totals.steps, state_.split_above_bytes};
  budget_ =
      check_memory(setup_.job, *setup_.device, model(), setup_.settings, steps,
                   evaluator_ ? evaluator_->batches() : HeldOutBatches(), !setup_.flags.no_memory_check);
  state_.split_above_bytes = budget_.split_above_bytes;
  if (evaluator_) evaluator_->keep_within(budget_);
  plan_ = plan(budget_.splits_steps());
}

void Training::describe() const {
  const Console& console = setup_.console;
  const Settings& settings = setup_.settings;
  const std::string& name = setup_.flags.model.model_name_or_path;
  console.say("model   {}, {:.1f}M parameters, {}", name.empty() ? "new" : name,
              static_cast<double>(plan_.parameter_count) / 1e6, name_of(plan_.precision));
  console.say("ranks   {} on {}, collectives by {}", plan_.ranks, setup_.device->description(),
              communicator_->backend());
  console.say("memory  ZeRO-{}: {:.0f} MiB a rank and activations{}", settings.zero.stage,
              mebibytes(plan_.device_bytes()),
              plan_.offload
                  ? fmt::format(", with {:.0f} MiB more offloaded to the host", mebibytes(plan_.host_bytes()))
                  : "");
  console.say("steps   {} of {} records ({} a micro-batch) from {}, schedule {}", state_.total_steps,
              settings.batch.global_size, settings.batch.micro_size, setup_.inputs.train->size(),
              settings.schedule_name);
  if (setup_.origin.checkpoint)
    console.say("resume  after step {}, from {}", state_.totals.steps,
                setup_.origin.checkpoint->folder.string());
}

void Training::load() {
  const std::optional<Checkpoint>& checkpoint = setup_.origin.checkpoint;
  StateSources sources{setup_.pretrained->weights};
  if (checkpoint) {
    for (const State state : kStates)
      sources[index_of(state)] = stored_state(*checkpoint, state, model().units);
  }
  engine_ = std::make_unique<Engine>(model(), plan_, setup_.settings, *setup_.device, *communicator_,
                                     sources[index_of(State::kMaster)]);
  if (checkpoint) engine_->restore(state_.counters, sources);
  reserve_for_activations(*setup_.device, plan_.precision, budget_.needs);
}

}  // namespace strain
