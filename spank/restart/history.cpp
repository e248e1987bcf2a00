#include "spank/restart/history.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

namespace strain::spank {
namespace {

constexpr int kMostRepeats = 3;
// SIGKILL usually comes from outside the program, so it takes more repeats to show that it will come again.
constexpr int kMostRepeatedKills = 5;

constexpr size_t kMostRows = 10;

// A program that makes no progress meets the same bug after about the same time.
bool lasted_alike(double first, double second) {
  return std::abs(first - second) <= 10 + 0.2 * std::max(first, second);
}

std::string table_row(const std::array<std::string, 5>& cells, const std::string& last) {
  constexpr size_t kWidth = 9;
  std::string row;
  for (const std::string& cell : cells)
    row.append(kWidth - std::min(kWidth - 1, cell.size()), ' ').append(cell);
  return row + "  " + last;
}

}  // namespace

std::string format_seconds(double seconds) {
  const auto whole = std::llround(seconds);
  std::array<char, 48> text{};
  if (whole < 60) {
    std::snprintf(text.data(), text.size(), "%.1fs", seconds);
  } else if (whole < 3600) {
    std::snprintf(text.data(), text.size(), "%lldm%02llds", whole / 60, whole % 60);
  } else {
    std::snprintf(text.data(), text.size(), "%lldh%02lldm", whole / 3600, whole / 60 % 60);
  }
  return text.data();
}

void History::add(const Attempt& attempt) {
  attempts_.push_back(attempt);
  if (attempt.saved.value_or(false)) repeats_ = 0;
  // The loss of a node says nothing about the program.
  if (!attempt.failed() || attempt.outcome == Attempt::kLostNode) return;
  const double seconds = attempt.ended - attempt.started;
  if (!attempt.saved && !lasted_alike(seconds, last_failure_seconds_)) repeats_ = 0;
  last_failure_seconds_ = seconds;
  ++repeats_;
}

bool History::is_stuck(bool leaves_out_a_node) const {
  if (attempts_.empty() || attempts_.back().outcome == Attempt::kLostNode) return false;
  const int limit = attempts_.back().outcome == Attempt::kKilled ? kMostRepeatedKills : kMostRepeats;
  return repeats_ >= limit + (leaves_out_a_node ? 1 : 0);
}

Words History::summary() const {
  if (attempts_.empty()) return {};
  double restarting = 0, unsaved = 0;
  bool knows_unsaved = false;
  Words rows;
  for (size_t index = 0; index < attempts_.size(); ++index) {
    const Attempt& attempt = attempts_[index];
    const bool is_last = index + 1 == attempts_.size();
    const double pause = is_last ? 0 : attempts_[index + 1].started - attempt.ended;
    const bool lost_work = attempt.failed() && attempts_.back().saved.has_value();
    restarting += pause;
    unsaved += lost_work ? attempt.unsaved_seconds : 0;
    knows_unsaved = knows_unsaved || lost_work;
    if (attempts_.size() - index > kMostRows) continue;
    rows.push_back(table_row(
        {std::to_string(index + 1), std::to_string(attempt.nodes),
         format_seconds(attempt.ended - attempt.started),
         lost_work ? format_seconds(attempt.unsaved_seconds) : "-", is_last ? "-" : format_seconds(pause)},
        attempt.cause));
  }
  Words lines{count_of(attempts_.size(), "attempt") + " in " + format_seconds(attempts_.back().ended) +
                  "; failures cost " + format_seconds(restarting) + " between steps and " +
                  (knows_unsaved ? format_seconds(unsaved) + " of unsaved work" : "any unsaved work"),
              table_row({"attempt", "nodes", "ran", "unsaved", "restart"}, "how it ended")};
  lines.insert(lines.end(), rows.begin(), rows.end());
  return lines;
}

}  // namespace strain::spank
