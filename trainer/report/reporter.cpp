#include "trainer/report/reporter.h"

#include <algorithm>

#include "trainer/report/hardware.h"

namespace strain {
namespace {

constexpr double kSecondsBetweenLines = 30;
constexpr double kSecondsBetweenBars = 0.2;

Point point_of(const Progress& progress) {
  const StepRecord& record = progress.record;
  Scores values{{"epoch", record.epoch},
                {"loss", record.loss},
                {"learning_rate", record.learning_rate},
                {"grad_norm", record.grad_norm},
                {"tokens", static_cast<double>(record.tokens)},
                {"step_seconds", record.seconds},
                {"tokens_per_second", progress.speed.tokens_per_second},
                {"memory_bytes", static_cast<double>(progress.memory_bytes)}};
  if (const std::optional<double> mfu = progress.speed.mfu) values.emplace_back("mfu", *mfu);
  if (record.loss_scale) {
    values.emplace_back("loss_scale", *record.loss_scale);
    values.emplace_back("skipped", record.skipped ? 1 : 0);
  }
  values.insert(values.end(), record.metrics.begin(), record.metrics.end());
  return {kTraining, record.step, std::move(values)};
}

std::string text_of(const Scores& scores) {
  std::string text;
  for (const auto& [name, value] : scores)
    text += fmt::format("{}{} {:.4f}", text.empty() ? "" : ", ", name, value);
  return text;
}

std::string when_text(int64_t step) {
  return step == 0 ? "before training" : fmt::format("after step {}", step);
}

}  // namespace

Reporter::Reporter(const Console& console, const ReportFlags& flags, const Settings& settings,
                   const Device& device, RunOutline run)
    : console_(console),
      device_(device),
      run_(std::move(run)),
      peak_flops_(peak_flops(device.description(), settings.precision, settings.tf32)),
      has_bar_(!flags.disable_tqdm && terminal_columns()),
      monitors_(console, flags, settings.monitors, run_.output_dir, run_.done.steps),
      at_first_step_(run_.done),
      at_last_logged_(run_.done),
      at_last_shown_(run_.done) {}

Reporter::~Reporter() { console_.show_status(""); }

bool Reporter::step(const StepRecord& record, const RunTotals& totals, bool logged) {
  const bool is_first = record.step == run_.done.steps + 1;
  const bool is_due =
      is_first || record.step == run_.total_steps ||
      totals.seconds - at_last_shown_.seconds >= (has_bar_ ? kSecondsBetweenBars : kSecondsBetweenLines);
  if (!logged && !is_due) return false;
  const Progress progress = measure(record, totals,
                                    logged     ? at_last_logged_
                                    : has_bar_ ? at_first_step_
                                               : at_last_shown_);
  if (logged || !has_bar_) console_.say("{}", progress_line(progress));
  if (logged) {
    monitors_.add(point_of(progress));
    at_last_logged_ = totals;
  }
  if (has_bar_) console_.show_status(progress_bar(progress, terminal_columns().value_or(0)));
  if (is_first) at_first_step_ = totals;
  at_last_shown_ = totals;
  return logged || !has_bar_ || is_first || record.step == run_.total_steps;
}

void Reporter::evaluation(const RunTotals& totals, const Scores& scores, double seconds) {
  console_.say("held-out {} {}", text_of(scores), when_text(totals.steps));
  Point point{kEvaluation, totals.steps, {{"epoch", totals.epochs}}};
  point.values.insert(point.values.end(), scores.begin(), scores.end());
  monitors_.add(point);
  evaluation_ = {totals.steps, scores, run_.held_out_records, seconds};
}

void Reporter::finish(const RunTotals& totals, const std::optional<LossChange>& held_out,
                      const std::optional<Evaluation>& best) {
  console_.show_status("");
  if (evaluation_ && evaluation_->step != totals.steps) evaluation_.reset();
  write_results(run_.output_dir, totals, run_.records, best ? best : evaluation_);
  monitors_.finish();
  console_.say("trained {} step{} ({:.2f} epochs, {} tokens) in {}, mean loss {:.4f}", totals.steps,
               totals.steps == 1 ? "" : "s", totals.epochs, totals.tokens, clock_time(totals.seconds),
               totals.mean_loss());
  if (totals.skipped_steps > 0) {
    console_.say("skipped {} of the {} steps, because their gradient was not finite", totals.skipped_steps,
                 totals.steps);
  }
  if (held_out && held_out->last > held_out->first) {
    console_.say("warning: the held-out loss ended worse than it began: {:.4f}, from {:.4f} {}{}",
                 held_out->last, held_out->first, when_text(held_out->first_step),
                 held_out->records < run_.held_out_records
                     ? fmt::format(" (both measured on {} of the held-out examples)", held_out->records)
                     : "");
  }
  console_.say("speed   {:.1f} examples/s, {}", static_cast<double>(totals.records) / totals.seconds,
               speed_text(speed_between({}, totals), ", "));
  console_.say("memory  peak {} {}", memory_text(std::max(peak_memory_bytes_, memory_bytes(device_))),
               device_.is_gpu() ? "on the first rank's GPU" : "in the first rank's process");
  console_.say("the model is in {}", run_.output_dir.string());
}

Speed Reporter::speed_between(const RunTotals& earlier, const RunTotals& later) const {
  const double seconds = later.seconds - earlier.seconds;
  Speed speed{static_cast<double>(later.tokens - earlier.tokens) / seconds};
  if (const double flops = later.flops - earlier.flops; peak_flops_ && flops > 0) {
    speed.mfu = flops / seconds / (*peak_flops_ * run_.ranks);
  }
  return speed;
}

Progress Reporter::measure(const StepRecord& record, const RunTotals& totals, const RunTotals& since) {
  const int64_t bytes = memory_bytes(device_);
  peak_memory_bytes_ = std::max(peak_memory_bytes_, bytes);
  const double step_seconds =
      (totals.seconds - at_first_step_.seconds) / static_cast<double>(totals.steps - at_first_step_.steps);
  return {record, run_.total_steps, speed_between(since, totals), bytes,
          step_seconds * static_cast<double>(run_.total_steps - record.step)};
}

}  // namespace strain
