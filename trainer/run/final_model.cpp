#include "trainer/run/final_model.h"

#include "trainer/checkpoint/export.h"
#include "trainer/run/folder/folder_files.h"

namespace strain {
namespace {

[[noreturn]] void fail_run(const PreparedRun& run, const RunTotals& totals, const std::string& cause) {
  run.job.on_first_rank([&] {
    const bool has_earlier = holds_final_weights(run.flags.output_dir);
    throw Error("after {} step{}, {} of them skipped, {} No finished model is written{}.", totals.steps,
                totals.steps == 1 ? "" : "s", totals.skipped_steps, cause,
                has_earlier ? ", and the one in the output folder is an earlier one" : "");
  });
  throw JobFailed();
}

}  // namespace

StagedModel::StagedModel(const PreparedRun& run, Engine& engine, const Plan& plan) : folder_(run.folder) {
  std::optional<std::filesystem::path> weights_file;
  folder_.on_first_rank([&](const OutputFolder& files) { weights_file = files.stage_model(); });
  weights_digest_ = export_weights(run.job, engine, run.model().units, plan, weights_file, run.other_weights);
}

void StagedModel::publish() const {
  folder_.on_first_rank([&](OutputFolder& files) { files.publish_model(weights_digest_); });
}

std::string StagedModel::keep_as_unfinished() const {
  std::string kept;
  folder_.on_first_rank([&](const OutputFolder& files) { kept = files.keep_unfinished_model(); });
  return kept;
}

void fail_as_diverged(const PreparedRun& run, const RunState& state, const std::string& checkpoints_left) {
  const bool is_fp16 = run.settings.precision == DType::kFp16;
  fail_run(run, state.totals,
           fmt::format("the run has diverged: the model's loss or gradient is not finite. {} {}",
                       is_fp16 ? "Train in bf16, or lower the learning rate." : "Lower the learning rate.",
                       checkpoints_left));
}

void fail_for_held_out_loss(const PreparedRun& run, const RunState& state, const StagedModel& model) {
  fail_run(run, state.totals,
           fmt::format(
               "the held-out loss is not finite. Lower the learning rate, or train in bf16 if this was fp16. "
               "The weights are in {}.",
               model.keep_as_unfinished()));
}

void fail_for_skipped_steps(const PreparedRun& run, const RunState& state, Engine& engine, const Plan& plan) {
  std::string kept;
  if (state.counters.updates > 0) {
    kept = fmt::format(" The weights from before those steps are in {}.",
                       StagedModel(run, engine, plan).keep_as_unfinished());
  }
  fail_run(
      run, state.totals,
      fmt::format(
          "the run ends while its steps are being skipped, {} in a row, since their gradient is not finite. "
          "{}{}",
          state.counters.loss_scale.overflows_in_a_row,
          run.settings.precision == DType::kFp16
              ? "Train in bf16, or start from a lower loss scale, or give the scale more steps to settle."
              : "Check those steps' records, or lower the learning rate.",
          kept));
}

}  // namespace strain
