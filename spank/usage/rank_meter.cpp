#include "spank/usage/rank_meter.h"

#include <sched.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "spank/usage/step_memory.h"

namespace strain::spank::usage {
namespace {

double seconds_between(Clock::time_point first, Clock::time_point second) {
  return std::chrono::duration<double>(second - first).count();
}

// Returns 0 if the process has ended.
int allowed_cpu_count(pid_t process) {
  std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE> cpus{};
  sched_getaffinity(process, sizeof cpus, cpus.data());
  return CPU_COUNT_S(sizeof cpus, cpus.data());
}

}  // namespace

Clock::duration update_period(Clock::duration age) {
  return std::min<Clock::duration>(age / 10, std::chrono::seconds(30));
}

RankMeter::RankMeter(const MeasuredTask& task)
    : task_(task.pid),
      started_(task.started),
      figures_{.rank = task.slurm.number("SLURM_PROCID"),
               .step_ranks = task.slurm.number("SLURM_STEP_NUM_TASKS"),
               .node = task.slurm.get("SLURMD_NODENAME"),
               .cpus = allowed_cpu_count(0),  // This process has inherited the task's binding.
               .node_cpus = to_number(task.slurm.get("SLURM_CPUS_ON_NODE")).value_or(0),
               .memory_limit_bytes = task.memory_limit_bytes},
      processes_(task.pid),
      memory_statistics_(find_memory_statistics(task.slurm)),
      traffic_(own_interfaces()),
      unmeasured_gpus_(task.gpus) {
  sample_processes(Clock::now());
}

void RankMeter::start_gpus() {
  gpus_.emplace(unmeasured_gpus_);
  gpus_sampled_at_ = Clock::now();
}

void RankMeter::sample(bool last) {
  const Clock::time_point now = Clock::now();
  figures_.seconds = seconds_between(started_, now);
  // /proc may hide a process that still exists, when it is mounted with hidepid.
  figures_.ended = last || (kill(task_, 0) != 0 && errno == ESRCH);
  sample_processes(now);
  // An adapter's firmware answers each read of its counters, so they are read less often.
  if (figures_.ended || now >= traffic_due_) {
    figures_.traffic = traffic_.read();
    traffic_due_ = now + update_period(now - started_);
  }
  if (gpus_) gpus_->sample(seconds_between(std::exchange(gpus_sampled_at_, now), now));
}

void RankMeter::sample_processes(Clock::time_point now) {
  const std::optional<ProcessSample> sample = processes_.sample();
  if (const Measured bytes = cgroup_memory_bytes(memory_statistics_)) {
    figures_.cgroup_peak_bytes =
        std::max(figures_.cgroup_peak_bytes.value_or(0), *bytes + (sample ? sample->spike_bytes : 0));
  }
  if (!sample) return;
  figures_.ended = figures_.ended || sample->ended;
  figures_.peak_memory_bytes =
      std::max(figures_.peak_memory_bytes, sample->memory_bytes + sample->spike_bytes);
  if (const int cpus = allowed_cpu_count(task_)) figures_.cpus = cpus;
  if (!first_sample_) {
    first_sample_ = sample;
    first_sampled_at_ = now;
  }
  // A process takes its last moments with it when it ends, so the means cover the time between the samples.
  // The kernel counts CPU time in ticks of 10 ms, which would swamp a shorter time than this.
  constexpr double kShortestSeconds = 0.05;
  const double seconds = seconds_between(first_sampled_at_, now);
  if (seconds < kShortestSeconds) return;
  figures_.busy_cpus = (sample->cpu_seconds - first_sample_->cpu_seconds) / seconds;
  if (sample->waiting_seconds)
    figures_.waiting_threads =
        (*sample->waiting_seconds - first_sample_->waiting_seconds.value_or(0)) / seconds;
}

Words RankMeter::lines() const {
  Words lines{to_line(figures_)};
  for (GpuFigures gpu : gpus_ ? gpus_->figures() : unmeasured_gpus_) {
    if (!gpu.busy_percent && gpu.problem.empty()) gpu.problem = "NVML did not answer before the step ended";
    lines.push_back(to_line(gpu));
  }
  return lines;
}

}  // namespace strain::spank::usage
