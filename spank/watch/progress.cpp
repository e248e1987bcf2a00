#include "spank/watch/progress.h"

#include <ctime>

namespace strain::spank::watch {
namespace {

// After py-spy has sampled a process that turned out to work, it rests for this many times the CPU time that
// it used. A healthy step therefore loses about 0.4% of one core to it at most.
constexpr int kRestFactor = 250;
constexpr std::chrono::minutes kLongestRest(5);

// A loop of waits differs from a single wait only for moments, so a wait is sampled about this often before
// the limit is reached.
constexpr int64_t kSamplesPerLimit = 15000;
constexpr int64_t kLowestRate = 50, kHighestRate = 250;
constexpr int kProbeRate = 100;

}  // namespace

std::chrono::seconds look_interval(std::chrono::seconds limit) {
  return std::clamp(limit / 10, std::chrono::seconds(1), std::chrono::seconds(5));
}

Progress::Progress(std::chrono::seconds limit, Orphans orphans, Sampler sampler)
    : limit_(limit), orphans_(orphans), sampler_(std::move(sampler)) {}

void Progress::restart_clock() {
  waiting_looks_ = 0;
  waits_.clear();
  unexplained_.clear();
  if (debt_ == Clock::duration()) return;
  sample_again_at_ =
      Clock::now() + std::min<Clock::duration>(std::exchange(debt_, {}) * kRestFactor, kLongestRest);
}

// The checks go from cheap to dear, and a healthy step seldom gets past the first.
void Progress::look(const Tasks& tasks) {
  const auto unclear = find_unclear();
  const bool may_wait = unclear && (unclear->empty() || Clock::now() >= sample_again_at_);
  ++waiting_looks_;
  const std::clock_t cpu_before = std::clock();
  if (may_wait && !find_new_processes(tasks) && stay_in_their_waits(*unclear)) return;
  if (may_wait && !unclear->empty()) debt_ += std::chrono::microseconds(std::clock() - cpu_before);
  restart_clock();
}

void Progress::glance() {
  for (const auto& [pid, before] : counters_) {
    const auto after = read_counters(pid);
    if (!after || activity_between(before, *after, look_interval(limit_)) == Activity::kWorking)
      restart_clock();
  }
}

// Returns nothing if a process has worked or ended.
std::optional<std::vector<pid_t>> Progress::find_unclear() {
  const auto now = Clock::now();
  const auto elapsed = now - std::exchange(counted_at_, now);
  std::vector<pid_t> unclear;
  bool worked = false;
  for (const auto& [pid, before] : std::exchange(counters_, {})) {
    const auto after = read_counters(pid);
    const Activity activity = after ? activity_between(before, *after, elapsed) : Activity::kWorking;
    if (after) counters_[pid] = *after;
    if (activity == Activity::kUnclear) unclear.push_back(pid);
    worked = worked || activity == Activity::kWorking;
  }
  return worked ? std::nullopt : std::optional(unclear);
}

bool Progress::find_new_processes(const Tasks& tasks) {
  const ProcessTable table;
  std::vector<pid_t> roots;
  if (orphans_.ancestor) roots = table.children(*orphans_.ancestor);
  if (orphans_.group) std::ranges::copy(table.members(*orphans_.group), std::back_inserter(roots));
  for (const auto& [rank, pid] : tasks) roots.push_back(pid);
  bool found = false;
  auto known = std::exchange(counters_, {});
  for (const pid_t pid : table.family(roots)) {
    if (known.contains(pid)) {
      counters_[pid] = known[pid];
    } else if (const auto counters = read_counters(pid)) {
      counters_[pid] = *counters;
      found = true;
    }
  }
  return found;
}

bool Progress::stay_in_their_waits(const std::vector<pid_t>& pids) {
  if (pids.empty()) return true;
  const auto working = find_working(pids);
  debt_ += sampler_.take_cost();
  // Time that is taken from a process in a wait is not taken from the step.
  if (!working && unexplained_.empty()) debt_ = {};
  last_working_ = working.value_or(last_working_);
  return !working;
}

std::optional<pid_t> Progress::find_working(const std::vector<pid_t>& pids) {
  std::vector<pid_t> fresh = pids;
  std::erase_if(fresh, [&](pid_t pid) { return waits_.contains(pid); });
  // Only Python's stack can tell one long wait from many short ones.
  if (const auto other = std::ranges::find_if_not(fresh, runs_python); other != fresh.end()) return *other;
  // One working process settles the matter, so a single one is tried first.
  if (waits_.empty()) {
    const pid_t likeliest = std::ranges::count(pids, last_working_) > 0 ? last_working_ : pids[0];
    if (sampler_.find_moving({likeliest}, std::chrono::seconds(1), kProbeRate)) return likeliest;
  }

  // Python's stack does not tell a call such as loss.item() from a long computation. Telling them apart is
  // dear and pauses the process, so it is put off until half the limit has passed.
  const auto puts_off = [&] {
    return !unexplained_.empty() && 2 * waiting_looks_ * look_interval(limit_) < limit_;
  };
  if (fresh.empty() && puts_off()) return std::nullopt;

  const std::vector<Sample> samples = sampler_.stacks_with_numbers(pids);
  for (size_t i = 0; i < pids.size(); ++i) {
    if (samples[i].threads.empty()) return pids[i];
    const Thread& main = samples[i].threads[0];
    const auto [wait, is_new] = waits_.emplace(pids[i], main);
    if (wait->second != main) return pids[i];
    if (is_new) waiting_looks_ = 0;
    if (is_new && python_wait(main.frames).empty()) unexplained_.insert(pids[i]);
  }
  if (puts_off()) return std::nullopt;
  const int64_t rate = std::clamp(kSamplesPerLimit / limit_.count(), kLowestRate, kHighestRate);
  const auto moving = sampler_.find_moving(pids, look_interval(limit_), static_cast<int>(rate));
  return moving ? moving : find_outside_native_wait(pids);
}

std::optional<pid_t> Progress::find_outside_native_wait(std::vector<pid_t> pids) {
  std::erase_if(pids, [&](pid_t pid) { return unexplained_.erase(pid) == 0; });
  const Words waits = sampler_.native_waits(pids);
  for (size_t i = 0; i < pids.size(); ++i) {
    if (waits[i].empty()) return pids[i];
    // Pausing the process has put it to sleep, which must not look like a sign of life.
    counters_[pids[i]].sleeps = read_counters(pids[i]).value_or(Counters()).sleeps;
  }
  return std::nullopt;
}

}  // namespace strain::spank::watch
