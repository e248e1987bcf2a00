#include <chrono>
#include <cmath>

#include "runtime/error.h"
#include "runtime/host_warnings.h"
#include "trainer/checkpoint/export.h"
#include "trainer/cli/commands.h"
#include "trainer/cli/evaluation.h"
#include "trainer/cli/inputs.h"
#include "trainer/cli/libtorch.h"
#include "trainer/cli/memory_check.h"
#include "trainer/cli/output_folder.h"
#include "trainer/cli/run_record.h"
#include "trainer/config/resolve.h"
#include "trainer/data/sampler.h"
#include "trainer/kernels/random.h"
#include "trainer/models/batch.h"
#include "trainer/report/reporter.h"

namespace strain {
namespace {

double mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

// As transformers reads --logging_steps and --eval_steps.
int64_t interval(double steps_or_share, int64_t total_steps) {
  const double steps =
      steps_or_share < 1 ? steps_or_share * static_cast<double>(total_steps) : steps_or_share;
  return std::max<int64_t>(1, std::llround(std::ceil(steps)));
}

// The constructor does all that can fail on the user's input, cheapest first, so that a mistake costs seconds
// and leaves an earlier run's files as they were.
class Training {
 public:
  Training(Job& job, const TrainFlags& flags) : job_(job), flags_(flags), console_(job) {
    console_.notes(flags.notes);
    job.together([&] {
      settings_ = resolve_settings(flags.engine, job.self().size);
      device_ = start_computing(job, flags.model.use_cpu, settings_.precision, settings_.tf32);
      if (leads()) OutputFolder::check(flags.output_dir, flags.checkpoints.overwrite_output_dir);
    });
    console_.notes(settings_.notes);
    const ModelPaths paths = locate_model(job, flags.model);
    job.together([&] {
      pretrained_ = std::make_unique<Pretrained>(paths, flags.model, flags.data.recipe.task, flags.seed);
    });
    console_.notes(pretrained_->notes);
    inputs_ =
        load_inputs(job, flags.data, pretrained_->tokenizer, {model().vocabulary_size, model().positions},
                    /*training=*/true);
    job.together([&] { count_steps(); });

    if (device_->cuda_ordinal() && job.self().size > 1)
      console_.notes(host_warnings(job, /*for_any_job=*/false));
    communicator_ = connect(job, *device_);
    plan_ = plan_training(model().units, settings_, job.self().size);
    if (!flags.no_memory_check) {
      check_memory(job, *device_, model(), settings_, *inputs_.train, inputs_.held_out.get(),
                   flags.evaluation.per_device_eval_batch_size);
    }
    describe();
    job.together([&] {
      engine_ =
          std::make_unique<Engine>(model(), plan_, settings_, *device_, *communicator_, pretrained_->weights);
    });
    for (const std::string& fallback : engine_->fallbacks()) console_.note(fallback);
    const std::string start = describe_start(job, *device_, *communicator_, flags, settings_, total_steps_);
    job.together([&] {
      if (leads()) folder_ = std::make_unique<OutputFolder>(flags.output_dir);
      if (leads()) folder_->log_start(start);
      const RunOutline outline{flags.output_dir, total_steps_, inputs_.train->size(), plan_.ranks};
      if (leads()) reporter_.emplace(console_, flags.report, settings_, *device_, outline);
    });
  }

  void run() {
    if (flags_.eval_on_start) evaluate();
    for (int64_t step = 1; step <= total_steps_; ++step) {
      const StepRecord record = train_step(step);
      totals_.add(record);
      const bool logged = step % interval(flags_.report.logging_steps, total_steps_) == 0 ||
                          (step == 1 && flags_.report.logging_first_step);
      if (logged && folder_) folder_->log_step(record);
      if (reporter_) reporter_->step(record, totals_, logged);
      if (step < total_steps_ && evaluates_after(step)) evaluate();
    }
    save();
    evaluate();
    if (reporter_) reporter_->finish(totals_);
  }

 private:
  bool leads() const { return job_.self().rank == 0; }
  const Model& model() const { return pretrained_->model; }

  void count_steps() {
    if (inputs_.held_out)
      evaluator_.emplace(*inputs_.held_out, flags_.data.recipe, flags_.evaluation, *pretrained_, flags_.seed);
    sampler_ = std::make_unique<Sampler>(inputs_.train->size(), settings_.batch.global_size,
                                         flags_.no_shuffle ? std::nullopt : std::optional(flags_.seed));
    const double steps_in_epochs = flags_.num_train_epochs * static_cast<double>(sampler_->steps_per_epoch());
    total_steps_ = flags_.max_steps.value_or(std::llround(std::ceil(steps_in_epochs)));
  }

  void describe() const {
    const BatchSettings& batch = settings_.batch;
    const std::string& name = flags_.model.model_name_or_path;
    console_.say("model   {}, {:.1f}M parameters, {}", name.empty() ? "new" : name,
                 static_cast<double>(plan_.parameter_count) / 1e6, name_of(plan_.precision));
    console_.say("ranks   {} on {}, collectives by {}", plan_.ranks, device_->description(),
                 communicator_->backend());
    console_.say("memory  ZeRO-{}: {:.0f} MiB a rank and activations{}", settings_.zero.stage,
                 mebibytes(plan_.device_bytes()),
                 plan_.offload ? fmt::format(", with {:.0f} MiB more offloaded to the host",
                                             mebibytes(plan_.host_bytes()))
                               : "");
    console_.say("steps   {} of {} records ({} a micro-batch) from {}, schedule {}", total_steps_,
                 batch.global_size, batch.micro_size, inputs_.train->size(), settings_.schedule_name);
  }

  StepRecord train_step(int64_t step) {
    const auto start = std::chrono::steady_clock::now();
    const std::vector<int64_t> records = sampler_->records(step);
    const Share share{job_.self().rank, plan_.ranks, settings_.batch.accumulation,
                      settings_.batch.micro_size};
    const uint64_t key = derive(flags_.seed, step);
    const StepBatches batches = make_step(model(), *inputs_.train, records, share,
                                          {torch_device(*device_), engine_->loss_scale(), ~key, key});
    const StepResult result = engine_->step(batches.mine, total_steps_);
    if (result.skipped) report_skip(step, result);
    return {
        .step = step,
        .epoch = static_cast<double>(step) / static_cast<double>(sampler_->steps_per_epoch()),
        .loss = result.loss,
        .learning_rate = result.learning_rate,
        .grad_norm = result.grad_norm,
        .tokens = batches.tokens,
        .records = std::ssize(records),
        .seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
        .skipped = result.skipped,
        .loss_scale = settings_.precision == DType::kFp16 ? std::optional(result.loss_scale) : std::nullopt,
        .flops = batches.flops};
  }

  void report_skip(int64_t step, const StepResult& result) {
    ++skips_;
    const bool scaled = settings_.precision == DType::kFp16;
    console_.note(
        scaled ? fmt::format("step {} is skipped: it overflowed at loss scale {}", step, result.loss_scale)
               : fmt::format("step {} is skipped: its gradient is not finite", step));
    // With fp16 it is normal for the first steps to overflow.
    if (!result.hopeless && (scaled || skips_ < total_steps_)) return;
    job_.together([&] {
      throw Error("step {}: the gradient is not finite step after step, so training stops. {}", step,
                  scaled ? "Train in bf16, or lower the learning rate."
                         : "Lower the learning rate, or check the model's weights.");
    });
  }

  bool evaluates_after(int64_t step) const {
    if (flags_.eval_strategy == EvalStrategy::kEpoch) return step % sampler_->steps_per_epoch() == 0;
    return flags_.eval_strategy == EvalStrategy::kSteps &&
           step % interval(flags_.eval_steps.value_or(flags_.report.logging_steps), total_steps_) == 0;
  }

  void evaluate() {
    if (!evaluator_) return;
    const Scores scores = evaluator_->run(engine_->parameters(), *device_, *communicator_);
    if (reporter_) reporter_->evaluation(totals_, scores);
    if (folder_) folder_->log_evaluation(totals_.steps, totals_.epochs, scores);
  }

  void save() {
    export_weights(*engine_, model().units, plan_,
                   folder_ ? std::optional(folder_->weights_file()) : std::nullopt);
    job_.together([&] {
      if (folder_) folder_->finish(*pretrained_);
    });
  }

  Job& job_;
  const TrainFlags& flags_;
  Console console_;
  Settings settings_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Pretrained> pretrained_;
  Inputs inputs_;
  std::optional<Evaluator> evaluator_;
  std::unique_ptr<Sampler> sampler_;
  int64_t total_steps_ = 0;
  std::unique_ptr<Communicator> communicator_;
  Plan plan_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<OutputFolder> folder_;  // on the rank that writes
  std::optional<Reporter> reporter_;      // likewise
  RunTotals totals_;
  int64_t skips_ = 0;
};

}  // namespace

int train(Job& job, const TrainFlags& flags) {
  Training training(job, flags);
  abort_on_failure(job, [&] { training.run(); });
  return 0;
}

}  // namespace strain
