#include "spank/plugin/client.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "posix/environment.h"
#include "spank/plugin/controller.h"
#include "spank/plugin/interlock.h"
#include "spank/plugin/pmix.h"
#include "spank/step/program.h"

namespace strain::spank {
namespace {

// Slurm uses this variable to pass the option from sbatch or salloc to each srun in the job.
constexpr const char* kInheritedOption = "SLURM_SPANK__SLURM_SPANK_OPTION_strain_deepspeed";

Words own_arguments() {
  Words words(1);
  for (const char c : read_file("/proc/self/cmdline").value_or("")) {
    if (c == '\0') {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  words.pop_back();
  return words;
}

// task/affinity describes a task's binding in variables that a nested srun would mistake for --cpu-bind.
bool binding_is_inherited() { return std::getenv("SLURM_CPU_BIND_VERBOSE") != nullptr; }

bool asks_for_binding(const CommandLine& line) {
  const std::string request =
      line.value("cpu-bind")
          .value_or(line.value("cpu_bind").value_or(environment_variable("SLURM_CPU_BIND")));
  return std::ranges::any_of(split(request, ","), [](const std::string& word) {
    return word != "v" && word != "verbose" && word != "q" && word != "quiet";
  });
}

bool asks_for_container(const CommandLine& line) {
  const Words variables{"SLURM_CONTAINER", "PYXIS_CONTAINER_IMAGE", "PYXIS_CONTAINER_NAME",
                        "SLURM_SPANK__SLURM_SPANK_OPTION_pyxis_container_image",
                        "SLURM_SPANK__SLURM_SPANK_OPTION_pyxis_container_name"};
  return line.has_option_starting("container") || starts_container(line.command()) ||
         std::ranges::any_of(variables,
                             [](const auto& name) { return !environment_variable(name.c_str()).empty(); });
}

// Sends the text to the nodes as the value of a hidden option. srun sends every option that has been found to
// every node of every component, whatever --export says, and spank_option_getopt finds an option in the
// environment. An ordinary variable that is set this late would reach only one component of a heterogeneous
// step.
void send_to_nodes(spank_t spank, const std::string& text) {
  constexpr const char* kVariable = "_SLURM_SPANK_OPTION_strain_deepspeed_step";
  spank_option option = to_spank(kHandoffOption);
  char* found = nullptr;
  setenv(kVariable, text.c_str(), 1);
  const bool sent = spank_option_getopt(spank, &option, &found) == ESPANK_SUCCESS;
  unsetenv(kVariable);
  if (!sent) throw Refusal("this Slurm does not pass the step's details to its nodes; use `strainctl exec`");
}

// Returns SrunPortRange, which is the range that a site's firewall lets the nodes reach.
PortRange srun_port_range() {
  const uint16_t* range = slurm_conf.srun_port_range;
  return range == nullptr ? PortRange() : PortRange{range[0], range[1]};
}

}  // namespace

Client::Client(spank_t spank, Settings settings, spank_opt_cb_f on_option)
    : settings_(std::move(settings)), line_(own_arguments()), is_srun_(spank_context() == S_CTX_LOCAL) {
  int index = 0;
  for (const OptionSpec& spec : kOptionSpecs) {
    spank_option option = to_spank(spec, on_option, index++);
    spank_option_register(spank, &option);
  }
  unlock_job();
  if (is_srun_ && expects_option()) set_srun_defaults();
  user_binds_ = asks_for_binding(line_);
}

bool Client::expects_option() const {
  if (line_.value("interactive")) return false;  // This step is salloc's shell.
  if (const auto typed = line_.value("deepspeed")) return *typed != "off";
  const char* inherited = std::getenv(kInheritedOption);
  return inherited == nullptr ? typed_an_option() : std::string_view(inherited) != "off";
}

// A site's own MpiDefault is what its MPI libraries need in order to start. It is overridden only for the
// trainer, which brings its own MPI.
bool Client::chooses_pmix() const {
  if (line_.value("mpi") || settings_.pmix == PmixDefault::kNever) return false;
  const std::string site = slurm_conf.mpi_default == nullptr ? "none" : slurm_conf.mpi_default;
  if (site.starts_with("pmix") || (site != "none" && !is_trainer(line_.command()))) return false;
  return settings_.pmix == PmixDefault::kAlways || slurm_offers_pmix();
}

void Client::set_srun_defaults() {
  if (chooses_pmix()) setenv("SLURM_MPI_TYPE", "pmix", 0);
  if (binding_is_inherited()) {
    for (const char* name :
         {"SLURM_CPU_BIND", "SLURM_CPU_BIND_LIST", "SLURM_CPU_BIND_TYPE", "SLURM_CPU_BIND_VERBOSE"}) {
      unsetenv(name);
    }
  }
}

void Client::take_option(int index, const char* value) {
  const std::string name = kOptionSpecs.at(index).name;
  // An inherited option that has no value arrives as "(null)", because Slurm prints a null pointer.
  const std::string text = value == nullptr || std::string_view(value) == "(null)" ? "" : value;
  // A bare --deepspeed on srun keeps the file that sbatch was given.
  if (name == "deepspeed" && text.empty() && values_.contains(name) && values_[name] != "off") return;
  values_[name] = text;
}

void Client::check_options() {
  const auto main = values_.find("deepspeed");
  // Any other --deepspeed-* option turns the plugin on, unless srun has only inherited it.
  const bool on =
      main == values_.end() ? !values_.empty() && (typed_an_option() || !is_srun_) : main->second != "off";
  if (!on) return;
  refuse_detached_value(line_.after_bare_option());
  if (is_srun_ && line_.value("async")) {
    throw Refusal(
        "--deepspeed cannot work with --async, since srun must stay to give the ranks their variables; start "
        "srun in the background with & instead, or give --deepspeed=off");
  }
  parse_options(values_);
  if (!is_srun_) lock_job();
  if (is_srun_ && !line_.value("interactive")) lock_rank_variables();
  if (accepted_ == values_) return;
  if (!accepted_) {
    for (const auto& problem : settings_.problems) slurm_info("strain: warning: %s", problem.c_str());
  }
  check_config();
  accepted_ = values_;
}

void Client::check_config() {
  const auto config = values_.find("deepspeed");
  if (config == values_.end() || config->second.empty()) return;
  Words folders{""};
  if (const auto folder = line_.value("chdir")) folders.insert(folders.begin(), *folder);
  if (config->second == environment_variable(kInheritedOption))
    folders.push_back(environment_variable("SLURM_SUBMIT_DIR"));
  try {
    config->second = locate_config(config->second, folders);
  } catch (const Refusal& refusal) {
    if (is_srun_ && !asks_for_container(line_)) throw;
    slurm_info("strain: warning: %s, unless %s", refusal.what(),
               is_srun_ ? "the container has it" : "the job creates it");
  }
}

void Client::hand_off(spank_t spank) {
  if (!accepted_ || !runs_ranks(spank)) return;
  StepId id = step_id(spank);
  const auto typed = line_.value("kill-on-bad-exit");
  const std::string kill_setting = typed.value_or(environment_variable("SLURM_KILL_BAD_EXIT"));
  const bool keeps_going = kill_setting == "0";
  if (line_.value("pty")) settings_.watch_seconds = 0;  // A shell that waits for its user is not hung.
  Handoff handoff{.options = with_site_defaults(*accepted_, settings_),
                  .user_binds = user_binds_,
                  .keeps_going = keeps_going,
                  .srun_kills = !keeps_going && (typed || !kill_setting.empty()),
                  .secrets = Secrets::generate()};
  const uint32_t first_job = to_number(environment_variable("SLURM_JOB_ID")).value_or(id.job);
  start_monitor({first_job, id.step}, handoff);
  try {
    layout_ = find_layout(id, first_job);
    handoff.rendezvous = find_rendezvous(id, layout_, parse_options(*accepted_), settings_);
  } catch (const Refusal& refusal) {
    // If srun exited here, the step and its allocation would be left behind. The tasks fail with the message
    // instead.
    handoff.refusal = refusal.what();
  }
  send_to_nodes(spank, encode(handoff));
  lock_command(spank);
}

void Client::start_monitor(StepId step, Handoff& handoff) {
  // With this option a task lasts until its cgroup is empty. A node's monitor runs in the first task's
  // cgroup, so that task would never end.
  const bool waits_for_children = line_.value("wait-for-children").has_value();
  Listener listener = waits_for_children ? Listener() : listen_in(srun_port_range());
  const int watch_seconds = parse_options(handoff.options).watch_seconds;
  if (!listener.socket.is_open()) {
    slurm_info("strain: warning: %s, so a rank that fails ends the step only if srun has -K%s",
               waits_for_children ? "--wait-for-children is given" : "SrunPortRange has no free port",
               watch_seconds > 0 ? ", and --deepspeed-watch does nothing" : "");
    return;
  }
  handoff.report_port = listener.port;
  monitor_ = std::make_unique<StepMonitor>(
      std::move(listener.socket),
      StepMonitor::Setup{
          .secrets = handoff.secrets,
          .ends_step = !handoff.keeps_going,
          .watch_seconds = watch_seconds,
          .print_warning = [](const std::string& text) { slurm_info("strain: warning: %s", text.c_str()); },
          .print_error = [](const std::string& text) { slurm_error("strain: %s", text.c_str()); },
          // srun reads this whenever a task fails, unless the user has chosen with -K or -K0.
          .kill_on_bad_exit = [](bool on) { slurm_conf.kill_on_bad_exit = on ? 1 : 0; },
          .kill_step = [step] { signal_step(step, SIGKILL); },
          .kill_seconds = kTerminateDelaySeconds + settings_.grace_seconds + 1});
}

void Client::print_last_line(int exit_status) {
  if (!monitor_) return;
  const StepMonitor::Summary summary = monitor_->finish();
  if (!summary.all_joined) {
    const std::string text = describe_unconnected_nodes(layout_, summary.joined_nodes);
    if (exit_status == 0) slurm_info("strain: warning: %s", text.c_str());
    if (exit_status != 0) slurm_error("strain: %s", text.c_str());
  }
  if ((exit_status != 0 || summary.hung) && !summary.last_line.empty())
    slurm_error("strain: %s", summary.last_line.c_str());
  // Tasks may answer SIGTERM by exiting with 0, but a step that hung has not succeeded.
  if (exit_status == 0 && summary.hung) {
    std::fflush(nullptr);
    _exit(1);
  }
}

}  // namespace strain::spank
