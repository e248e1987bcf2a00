#include "trainer/run/run_log.h"

#include <cmath>

#include "trainer/run/run_record.h"

namespace strain {

RunLog::RunLog(const PreparedRun& run, const Communicator& communicator)
    : run_(run), console_(run.job), hosts_(run.job.gather(run.job.self().host)) {
  const RunState& start = run.start;
  const std::string record =
      describe_start(run.job, *run.device, communicator, run.flags, run.settings, start, run.start_point);
  run.folder.on_first_rank([&](OutputFolder& files) {
    const Dataset* held_out = run.data.held_out.get();
    files.begin(run.start_point, run.run_files,
                held_out != nullptr && run.timeline.evaluates_after(start.totals.steps),
                run.flags.checkpoints.save_total_limit);
    files.log_start(record);
    const RunOutline outline{run.flags.output_dir,   start.total_steps,
                             run.data.train->size(), run.job.self().size,
                             start.totals,           held_out != nullptr ? held_out->size() : 0};
    reporter_.emplace(console_, run.flags.report, run.settings, *run.device, outline);
  });
}

void RunLog::step(const StepRecord& record, const RunTotals& totals) {
  if (!reporter_) return;
  if (record.skipped) {
    console_.note(record.loss_scale && std::isfinite(record.loss)
                      ? fmt::format("step {} is skipped: it overflowed at loss scale {}", record.step,
                                    *record.loss_scale)
                      : fmt::format("step {} is skipped: its gradient is not finite", record.step));
  }
  const bool was_printed = reporter_->step(record, totals, run_.timeline.logs_after(record.step));
  if (was_printed || record.skipped) run_.folder.files()->log_step(record);
}

void RunLog::work_of_ranks(std::span<const RankWork> work) {
  if (!reporter_) return;
  for (const SlowRank& slow : slow_ranks_.add_step(work))
    console_.note(slow_rank_note(slow, hosts_, run_.settings.activations.sequence_ranks));
}

void RunLog::evaluation(const RunTotals& totals, const Scores& scores, double seconds) {
  if (!reporter_) return;
  reporter_->evaluation(totals, scores, seconds);
  run_.folder.files()->log_evaluation(totals.steps, totals.epochs, scores);
}

void RunLog::finish(const RunTotals& totals, const std::optional<LossChange>& held_out,
                    const std::optional<Evaluation>& best) {
  run_.folder.on_first_rank([&](OutputFolder& files) {
    reporter_.value().finish(totals, held_out, best);
    files.mark_finished();
  });
}

}  // namespace strain
