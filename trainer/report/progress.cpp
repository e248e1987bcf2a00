#include "trainer/report/progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace strain {
namespace {

std::string step_text(const Progress& progress) {
  return fmt::format("{:{}}/{}", progress.record.step, std::to_string(progress.total_steps).size(),
                     progress.total_steps);
}

}  // namespace

std::string progress_line(const Progress& progress) {
  const StepRecord& record = progress.record;
  return fmt::format(
      "step {}  epoch {:.2f}  loss {:.4f}  lr {:.2e}  grad norm {:.3f}  {}  memory {}  {} left",
      step_text(progress), record.epoch, record.loss, record.learning_rate, record.grad_norm,
      speed_text(progress.speed, "  "), memory_text(progress.memory_bytes),
      clock_time(progress.seconds_left));
}

std::string progress_bar(const Progress& progress, int columns) {
  constexpr int64_t kShortestBar = 10;
  constexpr int64_t kLongestBar = 40;
  const StepRecord& record = progress.record;
  const std::string percent = fmt::format("{:3}% ", 100 * record.step / progress.total_steps);
  const int64_t room = columns - 1 - std::ssize(percent) - std::ssize(std::string_view("[]"));
  std::string figures = ' ' + step_text(progress);
  for (const std::string& figure :
       {clock_time(progress.seconds_left) + " left", fmt::format("loss {:.4f}", record.loss),
        speed_text(progress.speed, "  "), memory_text(progress.memory_bytes),
        fmt::format("epoch {:.2f}", record.epoch), fmt::format("lr {:.2e}", record.learning_rate)}) {
    if (std::ssize(figures) + 2 + std::ssize(figure) + kShortestBar > room) break;
    figures += "  " + figure;
  }
  // The length is a multiple of 10, so that the bar stays the same while the figures grow and shrink.
  const int64_t length = std::clamp((room - std::ssize(figures)) / 10 * 10, kShortestBar, kLongestBar);
  const std::string done(length * record.step / progress.total_steps, '#');
  return fmt::format("{}[{:.<{}}]{}", percent, done, length, figures).substr(0, std::max(columns - 1, 0));
}

std::string speed_text(const Speed& speed, const char* separator) {
  std::string text = fmt::format("{:.0f} tokens/s", speed.tokens_per_second);
  if (speed.mfu) text += fmt::format("{}MFU {:.1f}%", separator, 100 * *speed.mfu);
  return text;
}

std::string memory_text(int64_t bytes) {
  if (bytes < 1 << 30) return fmt::format("{} MiB", bytes >> 20);
  return fmt::format("{:.1f} GiB", static_cast<double>(bytes) / (1 << 30));
}

std::string clock_time(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace strain
