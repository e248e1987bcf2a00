#include "trainer/report/progress.h"

#include <cmath>

namespace strain {

void Progress::show(const StepRecord& record, const RunTotals& totals, bool logged) {
  const double seconds = totals.seconds - shown_.seconds;
  if (!logged && record.step != 1 && record.step != total_steps_ && seconds < 30) return;
  const double left =
      totals.seconds / static_cast<double>(record.step) * static_cast<double>(total_steps_ - record.step);
  console_.say("step {:{}}/{}  epoch {:.2f}  loss {:.4f}  rate {:.2e}  norm {:.3f}  {:.0f} tokens/s  {} left",
               record.step, std::to_string(total_steps_).size(), total_steps_, record.epoch, record.loss,
               record.learning_rate, record.grad_norm,
               static_cast<double>(totals.tokens - shown_.tokens) / seconds, clock_time(left));
  shown_ = totals;
}

std::string clock_time(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace strain
