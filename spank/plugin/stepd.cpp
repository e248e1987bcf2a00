#include "spank/plugin/stepd.h"

#include <unistd.h>

#include <csignal>

#include "spank/node/gpu_survey.h"
#include "spank/plugin/controller.h"
#include "spank/plugin/interlock.h"
#include "spank/watch/ptrace_access.h"

namespace strain::spank {
namespace {

Environment job_environment(spank_t spank) {
  char** entries = nullptr;
  spank_get_item(spank, S_JOB_ENV, &entries);
  return Environment(entries);
}

std::vector<int> allocated_cores(spank_t spank, spank_item_t item) {
  char* list = nullptr;
  spank_get_item(spank, item, &list);
  return to_numbers(list == nullptr ? "" : list, kMaxCpus).value_or(std::vector<int>());
}

int local_task_count(spank_t spank) {
  uint32_t tasks = 0;
  spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &tasks);
  return static_cast<int>(tasks);
}

uint64_t step_memory_mebibytes(spank_t spank) {
  uint64_t mebibytes = 0;
  spank_get_item(spank, S_STEP_ALLOC_MEM, &mebibytes);
  return mebibytes;
}

Words step_command(spank_t spank) {
  int count = 0;
  char** words = nullptr;
  spank_get_item(spank, S_JOB_ARGV, &count, &words);
  return {words, words + count};
}

void apply_changes(spank_t spank, const Environment& before, const Environment& after) {
  for (const auto& [name, value] : before.variables()) {
    if (!after.variables().contains(name)) spank_unsetenv(spank, name.c_str());
  }
  for (const auto& [name, value] : after.variables()) {
    if (value != before.get(name) && spank_setenv(spank, name.c_str(), value.c_str(), 1) != ESPANK_SUCCESS) {
      throw Refusal("Slurm cannot set " + quote(name) + " to " + quote(value));
    }
  }
}

// Under -K the user has asked for a quick end.
constexpr int kGraceUnderKillSeconds = 2;

}  // namespace

Stepd::Stepd(spank_t spank, Settings settings, spank_opt_cb_f on_option)
    : command_was_locked_(unlock_command(spank)), step_{.settings = std::move(settings)} {
  // The user's options arrive in the handoff, already checked. They are registered here only because Slurm
  // would otherwise log each one as unknown.
  for (const OptionSpec& spec : kOptionSpecs) {
    spank_option option = to_spank(spec);
    spank_option_register(spank, &option);
  }
  spank_option option = to_spank(kHandoffOption, on_option);
  spank_option_register(spank, &option);
}

void Stepd::survey_node(spank_t spank) {
  active_ = (handoff_text_ || command_was_locked_) && runs_ranks(spank);
  if (!active_) return;
  try {
    handoff_ = decode(handoff_text_.value_or(""));
    if (handoff_.report_port != 0) monitor_.emplace();
    if (!handoff_.refusal.empty()) throw Refusal(handoff_.refusal);
    step_.options = parse_options(handoff_.options);
    if (step_.options.report && monitor_)
      samplers_.emplace(local_task_count(spank), step_memory_mebibytes(spank));
    step_.rendezvous = handoff_.rendezvous;
    step_.user_binds = handoff_.user_binds;
    step_.command = step_command(spank);
    node_ = {.host_name = own_host_name(),
             .interfaces = step_.network().empty() ? std::vector<Interface>() : own_interfaces(),
             .step_cores = allocated_cores(spank, S_STEP_ALLOC_CORES),
             .job_core_count = static_cast<int>(allocated_cores(spank, S_JOB_ALLOC_CORES).size()),
             .step_gpus = GpuList::from(job_environment(spank))};
    node_.step_core_count = static_cast<int>(node_.step_cores.size());
    node_.read_machine(step_.settings.topology);
  } catch (const std::exception& error) {
    refusal_ = error.what();
  }

  uint32_t user = 0;
  spank_get_item(spank, S_JOB_UID, &user);
  Words notes = step_.settings.problems;
  if (!node_.machine_problem.empty()) notes.push_back(node_.machine_problem);
  if (!refusal_.empty()) notes.push_back("refused: " + quote(refusal_));
  slurm_info("strain: uid=%u tasks=%d cores=%zu gpus=%zu master=%s port=%d%s%s", user,
             local_task_count(spank), node_.step_cores.size(), node_.step_gpus.ids.size(),
             quote(step_.rendezvous.address).c_str(), step_.rendezvous.port, notes.empty() ? "" : "; ",
             join(notes, "; ").c_str());
}

// Slurm sets SLURM_LAUNCH_NODE_IPADDR itself whenever a task starts or exits, from the connection that
// launched the step.
report::Address Stepd::srun_address(const Environment& environment) const {
  return {environment.get("SLURM_LAUNCH_NODE_IPADDR"), handoff_.report_port, handoff_.secrets};
}

void Stepd::start_monitor(spank_t spank, const Environment& environment) {
  if (!monitor_ || environment.get("SLURM_LOCALID") != "0") return;
  const int grace_seconds = step_.settings.grace_seconds;
  monitor_->start(
      {.step_monitor = srun_address(environment),
       .tasks = local_task_count(spank),
       .ends_tasks = !handoff_.keeps_going,
       .terminate_delay_seconds = handoff_.srun_kills ? 0 : kTerminateDelaySeconds,
       .grace_seconds = handoff_.srun_kills ? std::min(grace_seconds, kGraceUnderKillSeconds) : grace_seconds,
       .watch_seconds = step_.options.watch_seconds,
       .sample_usage = usage::lines_from(samplers_)},
      environment);
}

void Stepd::start_task(spank_t spank) {
  if (!active_) return;
  const Environment inherited = job_environment(spank);
  try {
    start_monitor(spank, inherited);
    if (!refusal_.empty()) throw Refusal(refusal_);
    if (monitor_ && step_.options.watch_seconds > 0)
      monitor_->watch_this_task(inherited.number("SLURM_PROCID"));
    node_.gpus = survey_gpus(node_.machine, inherited, node_.step_gpus);
    TaskPlan plan = prepare_task(step_, node_, inherited);
    plan.environment.set("STRAIN_REPORTS", srun_address(inherited).for_tasks());
    plan.environment.set(kRestartAddressVariable, "");
    if (step_.settings.traceable || step_.options.watch_seconds > 0) watch::allow_sampling(plan.environment);
    apply_changes(spank, inherited, plan.environment);
    if (samplers_) samplers_->start(plan.local_rank, node_, inherited);
    if (plan.local_rank != 0) return;
    bool srun_listens = true;
    for (const auto& [topic, text] : plan.warnings) {
      srun_listens =
          srun_listens && report::send(srun_address(inherited), report::kWarning, join({topic, text}, ":"));
      if (!srun_listens) slurm_spank_log("strain: warning: %s", text.c_str());
    }
  } catch (const std::exception& error) {
    refuse(inherited, error.what());
  }
}

// Slurm ignores an error from an `optional` plugin, so we must end the task ourselves.
void Stepd::refuse(const Environment& environment, const std::string& text) const {
  const std::string message = environment.get("SLURMD_NODENAME") + ": " + text;
  if (!report::send(srun_address(environment), report::kRefusal, message)) {
    if (environment.get("SLURM_LOCALID") == "0") {
      slurm_error("strain: %s", message.c_str());
    } else {
      sleep(1);  // This exit must not end the step before the first task has printed the message.
    }
  }
  _exit(1);
}

void Stepd::note_exit(spank_t spank) {
  if (!monitor_) return;
  int wait_status = 0, local_rank = 0;
  spank_get_item(spank, S_TASK_EXIT_STATUS, &wait_status);
  spank_get_item(spank, S_TASK_ID, &local_rank);
  if (local_rank == 0) spank_get_item(spank, S_TASK_PID, &first_task_);
  report_exit(spank, wait_status);
  if (++tasks_ended_ == local_task_count(spank)) monitor_->finish(first_task_);
}

void Stepd::report_exit(spank_t spank, int wait_status) {
  if (!monitor_) return;
  const Environment environment = job_environment(spank);
  const std::string task = name_task(environment), text = task + " " + describe_exit(wait_status);
  const auto report_status = monitor_->task_ended(wait_status, task);
  if (!is_failure(wait_status) || (report_status && report_status != ReportStatus::kNotAcknowledged)) return;
  if (std::exchange(failure_reported_, true) || environment.get("SLURM_STEP_NUM_TASKS") == "1") return;
  if (!report_status) {
    // SIGKILL has killed the monitor too. Only srun can tell whether that happened on every node.
    report::send(srun_address(environment), report::kLost, std::to_string(wait_status) + " " + text);
    return;
  }
  slurm_error("strain: %s", text.c_str());
  if (!handoff_.keeps_going) signal_step(step_id(spank), SIGKILL);
}

}  // namespace strain::spank
