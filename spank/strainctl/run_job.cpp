#include "spank/strainctl/run_job.h"

#include <algorithm>

#include "spank/node/network.h"
#include "spank/step/rendezvous.h"
#include "spank/strainctl/slurm_tools.h"

namespace strain::spank {
namespace {

// Reads a line of `scontrol show config`, such as "SlurmdPort     = 6818".
std::string site_setting(const std::string& config, const std::string& name) {
  for (const std::string& line : split(config, "\n")) {
    if (const Words words = split(line, " ="); words.size() == 2 && words[0] == name) return words[1];
  }
  return "";
}

std::string short_host_name(const std::string& name) { return name.substr(0, name.find('.')); }

}  // namespace

Allocation::Allocation(const Environment& slurm) : id_(slurm.get("SLURM_JOB_ID")) {
  if (!to_number(id_))
    throw Refusal("run works inside a job; put it in a batch script, or start it under salloc");
  read_record(ask_slurm({"scontrol", "--oneliner", "show", "job", id_}));
  if (!is_running()) throw Refusal("job " + id_ + " is not running; start another with sbatch or salloc");

  const std::string config = ask_slurm({"scontrol", "show", "config"});
  srun_ports_ = parse_port_range(site_setting(config, "SrunPortRange")).value_or(PortRange());
  slurmd_port_ = site_setting(config, "SlurmdPort");
  // PrivateData=nodes hides these records, and a node's name must then serve as its address.
  for (const std::string& record :
       split(run_tool({"scontrol", "--oneliner", "show", "node", join(nodes_, ",")}).text, "\n")) {
    const std::string host = field(record, "NodeAddr"), port = field(record, "Port");
    if (!host.empty()) addresses_[field(record, "NodeName")] = {host, port.empty() ? slurmd_port_ : port};
  }
}

// The id of an array's last task stands for the whole array, so there may be several records.
void Allocation::read_record(const std::string& records) {
  for (const std::string& record : split(records, "\n")) {
    if (field(record, "JobId") != id_) continue;
    state_ = field(record, "JobState");
    if (is_running()) nodes_ = expand_hosts(field(record, "NodeList"));
  }
}

void Allocation::refresh() { read_record(run_tool({"scontrol", "--oneliner", "show", "job", id_}).text); }

std::map<std::string, ProbeResult> Allocation::probe(const Words& nodes, ProbeDepth depth) const {
  std::vector<SlurmdAddress> addresses(nodes.size());
  std::ranges::transform(nodes, addresses.begin(), [&](const std::string& node) {
    return addresses_.contains(node) ? addresses_.at(node) : SlurmdAddress{node, slurmd_port_};
  });
  const std::vector<ProbeResult> results = probe_slurmds(addresses, depth);
  std::map<std::string, ProbeResult> unwell;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (results[i] != ProbeResult::kAnswers) unwell[nodes[i]] = results[i];
  }
  return unwell;
}

bool Allocation::signal_step(pid_t srun, int signal) const {
  const Words own{short_host_name(own_host_name()), std::to_string(srun)};
  for (const std::string& record :
       split(run_tool({"scontrol", "--oneliner", "show", "step", id_}).text, "\n")) {
    const Words owner = split(field(record, "SrunHost:Pid"), ":");
    if (owner.size() != 2 || Words{short_host_name(owner[0]), owner[1]} != own) continue;
    // This fails for a job that is being cancelled, whose tasks get SIGTERM from Slurm.
    run_tool({"scancel", "--quiet", "--ctld", "--signal=" + std::to_string(signal), field(record, "StepId")});
    return true;
  }
  return false;
}

}  // namespace strain::spank
