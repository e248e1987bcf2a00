#include "trainer/run/prepare.h"

#include "trainer/pretrained/quantization.h"
#include "trainer/run/aux_loss.h"
#include "trainer/run/consistency.h"
#include "trainer/run/found_labels.h"
#include "trainer/run/libtorch.h"
#include "trainer/run/resume.h"
#include "trainer/run/saving/best_model.h"
#include "trainer/run/sequence_sharing.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"
#include "trainer/zero/loss_scaler.h"

namespace strain {
namespace {

// A finished run writes nothing unless it is extended, and that shows only once its data has been counted.
// So the checks that come earlier, to fail before a long download, pass over a finished run.
void check_folder_early(const RunFolder& folder, const StartPoint& start_point, const RunFiles& run_files) {
  folder.on_first_rank([&](const OutputFolder& files) {
    if (!files.has_finished(start_point)) files.check(start_point, run_files);
  });
}

RunFiles with_inputs(RunFiles run_files, ModelAssets model_assets, const Pretrained& pretrained,
                     const DataSelection& records) {
  run_files.model_assets = std::move(model_assets);
  run_files.inputs.push_back(pretrained.files.config);
  // An adapter is of no use without its base model, so the run must leave that alone too.
  if (pretrained.files.adapter) run_files.inputs.push_back(pretrained.files.weights.value() / "config.json");
  for (const auto* files : {&pretrained.tokenizer.files(), &records.train.files, &records.held_out.files})
    run_files.inputs.insert(run_files.inputs.end(), files->begin(), files->end());
  return run_files;
}

std::unique_ptr<S3Export> claim_export_prefix(Job& job, const RunFolder& folder, const TrainFlags& flags,
                                              const ModelAssets& model_assets) {
  std::unique_ptr<S3Export> s3_export;
  folder.on_first_rank([&](const OutputFolder& files) {
    if (!flags.checkpoints.export_to.empty())
      s3_export = std::make_unique<S3Export>(flags, files, model_assets, Console(job));
  });
  return s3_export;
}

}  // namespace

PreparedRun prepare_run(Job& job, const TrainFlags& given) {
  const Console console(job);
  console.notes(given.notes);
  check_ranks_agree(job, settings_of_launch(given));

  // The output folder says where the run starts, and a resumed run keeps its batch size.
  RunFolder folder(job, given);
  const StartPoint start_point = find_start_point(job, given);
  const RunState saved = start_point.checkpoint ? start_point.checkpoint->manifest.run : RunState();
  const ResumedSettings resolved =
      job.make_together([&] { return resolve_for(start_point, given.engine, job.self().size); });
  const Settings& settings = resolved.settings;
  const RunFiles named_files = job.make_together([&] { return run_files_of(given, settings); });
  check_folder_early(folder, start_point, named_files);
  console.notes(settings.notes);

  // The device, the model and the data are opened as `strain evaluate` opens them.
  std::unique_ptr<Device> device =
      open_compute_device(job, given.model.use_cpu, settings.precision, settings.tf32);
  const Task& task = *task_of(given.data.recipe);
  Commits commits{.earlier = saved.commits};
  const ModelFlags model_flags = with_found_labels(job, given.model, given.data, /*training=*/true, commits);
  std::unique_ptr<const Pretrained> pretrained =
      open_pretrained(job, model_flags, &task, given.seed, commits);
  job.together([&] { check_sequence_sharing(pretrained->model, settings); });
  const std::optional<double> aux_loss_coef =
      job.make_together([&] { return choose_aux_loss_coef(given, pretrained->model, console); });
  const ModelAssets model_assets = job.make_together([&] { return pretrained->model_assets(); });
  const DataSelection records = select_records(job, given.data, /*training=*/true, commits);
  const RunFiles run_files = with_inputs(named_files, model_assets, *pretrained, records);
  check_folder_early(folder, start_point, run_files);
  std::unique_ptr<S3Export> s3_export = claim_export_prefix(job, folder, given, model_assets);
  Datasets data =
      load_datasets(job, given.data, records, pretrained->tokenizer, pretrained->model, saved.chat_date);
  TrainFlags flags = given;
  flags.data.recipe = data.recipe;
  flags.router_aux_loss_coef = aux_loss_coef;
  if (pretrained->adapter) flags.model.adapter = pretrained->adapter->as_flags();
  const std::optional<Quantization> quantization = quantization_of(pretrained->model);
  flags.model.load_in_4bit = quantization.has_value();
  flags.model.quantization = quantization.value_or(Quantization());

  // The data gives the run's length. All ranks, and any checkpoint, must agree on what it trains.
  const Timeline timeline(flags, data.train->size(), settings.batch.global_size, saved.totals);
  const std::vector<ComparedSetting> compared_inputs =
      job.make_together([&] { return settings_of_inputs(flags, *pretrained, data, start_point); });
  RunState start = saved;
  start.total_steps = timeline.total_steps();
  start.batch = resolved.asked;
  start.compared_settings = joined(compared_inputs, settings_of_training(settings, start.total_steps));
  start.command = command_digest();
  start.data_rules = kDataRules;
  start.commits = commits.used;
  if (task.traits.renders_chat) start.chat_date = flags.data.recipe.chat_date;
  if (start.baseline && start.baseline->data != data.held_out_fingerprint) start.baseline.reset();
  check_ranks_agree(job,
                    joined(settings_of_parallelism(settings, resolved.open, data), start.compared_settings));
  if (start_point.checkpoint) {
    const Changes changes = changes_since(saved, compared_inputs, settings, flags.data.recipe);
    accept_or_refuse(job, *start_point.checkpoint, changes, start.total_steps,
                     flags.checkpoints.accept_changes);
    if (changes.has_new_precision) start.counters.loss_scale = LossScaler(settings, job.self().size).state();
  }

  const bool is_finished = job.ask_first_rank([&] {
    const bool has_ended =
        start.totals.steps == start.total_steps || has_stopped_early(start, flags.checkpoints.best, timeline);
    return has_ended && !ends_in_skipped_steps(start.counters, settings) &&
           folder.files()->has_finished(start_point);
  });
  if (start_point.checkpoint && !is_finished) require_optimizer_state(job, *start_point.checkpoint);
  OtherWeights other_weights;
  if (!is_finished) {
    folder.on_first_rank([&](const OutputFolder& files) {
      files.check(start_point, run_files);
      other_weights = pretrained->other_weights.private_copy(given.output_dir);
    });
  }
  return {job,
          std::move(folder),
          start_point,
          settings,
          resolved.open,
          std::move(device),
          task,
          std::move(pretrained),
          run_files,
          std::move(s3_export),
          std::move(flags),
          std::move(data),
          timeline,
          std::move(start),
          is_finished,
          std::move(other_weights)};
}

}  // namespace strain
