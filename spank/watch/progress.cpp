#include "spank/watch/progress.h"

namespace strain::spank::watch {
namespace {

// After py-spy has found a process working, it rests for this many times the CPU time that it used. A healthy
// step therefore loses at most 0.4% of one core to it.
constexpr int kRestFactor = 250;

// A loop of waits differs from a single wait only for moments, so a wait is sampled about this often before
// the limit is reached.
constexpr int64_t kSamplesPerLimit = 30000;
constexpr int64_t kLowestRate = 50, kHighestRate = 500;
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
}

// The checks go from cheap to dear, and a healthy step seldom gets past the first.
void Progress::look(const Tasks& tasks) {
  const auto unclear = find_unclear();
  const bool may_wait = unclear && (unclear->empty() || Clock::now() >= sample_again_at_);
  ++waiting_looks_;
  if (!may_wait || find_new_processes(tasks) || !stay_in_their_waits(*unclear)) restart_clock();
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
  const auto started_at = Clock::now();
  const auto working = find_working(pids);
  const Clock::duration cost = sampler_.take_cost();
  if (!working) return true;
  last_working_ = *working;
  sample_again_at_ = started_at + std::max<Clock::duration>(cost * kRestFactor, 4 * look_interval(limit_));
  return false;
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

  const std::vector<Sample> samples = sampler_.stacks_with_numbers(pids);
  std::vector<pid_t> unexplained;
  for (size_t i = 0; i < pids.size(); ++i) {
    if (samples[i].threads.empty()) return pids[i];
    const Thread& main = samples[i].threads[0];
    const auto [wait, is_new] = waits_.emplace(pids[i], main);
    if (wait->second != main) return pids[i];
    if (is_new) waiting_looks_ = 0;
    if (is_new && python_wait(main.frames).empty()) unexplained.push_back(pids[i]);
  }
  const Words native = sampler_.native_waits(unexplained);
  for (size_t i = 0; i < unexplained.size(); ++i) {
    if (native[i].empty()) return unexplained[i];
    // Pausing the process has put it to sleep once, which must not look like a sign of life.
    counters_[unexplained[i]].sleeps = read_counters(unexplained[i]).value_or(Counters()).sleeps;
  }
  const int64_t rate = std::clamp(kSamplesPerLimit / limit_.count(), kLowestRate, kHighestRate);
  return sampler_.find_moving(pids, look_interval(limit_), static_cast<int>(rate));
}

}  // namespace strain::spank::watch
