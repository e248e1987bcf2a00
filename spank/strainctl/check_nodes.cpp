#include "spank/strainctl/check_nodes.h"

#include <filesystem>
#include <map>
#include <set>

#include "fabric/fabric.h"
#include "spank/strainctl/slurm_tools.h"

namespace strain::spank {
namespace {

// The job inherits only the variables that decide NCCL's network, which a loaded module may have set.
constexpr const char* kProbeExports =
    "--export=LD_LIBRARY_PATH,NCCL_CONF_FILE,NCCL_IB_DISABLE,NCCL_NET,NCCL_NET_PLUGIN";

// $0 is this program.
constexpr const char* kProbeScript =
    R"sh(echo "probe node=$SLURMD_NODENAME pmix=$PMIX_RANK|$("$0" check --network 2>&1)")sh";

// Returns the idle nodes, each under the first partition that has it. The other nodes are added to `busy`.
std::map<std::string, Words> ask_idle_nodes(const std::string& only, Words& busy) {
  Words sinfo{"sinfo", "--noheader", "--Node", "--format=%N %R %t"};
  if (!only.empty()) sinfo.push_back("--nodes=" + only);
  std::map<std::string, Words> idle;
  std::set<std::string> seen;
  for (const auto& line : split(ask_slurm(sinfo), "\n")) {
    const Words words = split(line, " ");
    if (words.size() == 3 && seen.insert(words[0]).second)
      (words[2] == "idle" ? idle[words[1]] : busy).push_back(words[0]);
  }
  if (seen.empty()) throw Refusal("Slurm knows no node" + (only.empty() ? "" : " in " + quote(only)));
  return idle;
}

struct ProbeResults {
  Words silent, with_plugin, without_plugin, without_pmix;  // nodes
  std::map<std::string, Words> nodes_by_network;            // keyed by the output of check_own_network()
  Words other_lines;
};

ProbeResults run_probe(const std::string& partition, const Words& nodes) {
  const ToolOutput output = run_tool(
      {"srun", "--job-name=strainctl-check", "--immediate=20", "--time=1", kProbeExports, "--chdir=/",
       "--partition=" + partition, "--nodelist=" + join(nodes, ","),
       "--nodes=" + std::to_string(nodes.size()), "--ntasks-per-node=1", "--kill-on-bad-exit=0",
       "--deepspeed", "/bin/sh", "-c", kProbeScript, std::filesystem::read_symlink("/proc/self/exe")});
  ProbeResults results{.silent = nodes};
  for (const auto& line : split(output.text, "\n")) {
    const size_t bar = line.find('|');
    const std::string fields = line.substr(0, bar), node = field(fields, "node");
    if (!line.starts_with("probe ") || std::erase(results.silent, node) == 0) {
      results.other_lines.push_back(line);
      continue;
    }
    results.with_plugin.push_back(node);
    if (field(fields, "pmix").empty()) results.without_pmix.push_back(node);
    results.nodes_by_network[line.substr(bar + 1)].push_back(node);
  }
  // A node without the plugin runs nothing, and Slurm quotes the reason that plugin/interlock.cpp gave it.
  if (output.text.find("is missing or stale on this node") != std::string::npos)
    results.without_plugin.swap(results.silent);
  return results;
}

void report_network(const std::string& line, const Words& nodes, const std::string& partition) {
  const Words words = split(line, " ");
  if (words.size() < 3 || words[1] != "network")
    return CheckReport::warn("network", "not checked on " + join(nodes, ",") +
                                            ", where this strainctl does not run: " + quote(line));
  const std::string text = join(Words(words.begin() + 2, words.end()), " ");
  if (words[0] != "ok") return CheckReport::warn("network", "on " + join(nodes, ",") + ", " + text);
  CheckReport::pass("network", "on " + count_of(nodes.size(), "node") + " of " + partition + ", " + text);
}

void report_partition(CheckReport& report, bool expects_pmix, const std::string& partition,
                      const ProbeResults& results) {
  if (!results.with_plugin.empty())
    CheckReport::pass(
        "nodes", "the plugin runs on " + count_of(results.with_plugin.size(), "node") + " of " + partition);
  if (!results.without_plugin.empty()) {
    report.fail("nodes", "no plugin on " + join(results.without_plugin, ",") +
                             "; give them the same spank_strain.so and plugstack.conf");
  }
  if (!results.without_pmix.empty() && expects_pmix) {
    CheckReport::warn("PMIx", "tasks start without it on " + count_of(results.without_pmix.size(), "node") +
                                  "; `srun --mpi=pmix true` tells why");
  }
  for (const auto& [line, nodes] : results.nodes_by_network) report_network(line, nodes, partition);
  if (!results.silent.empty())
    CheckReport::warn("nodes", "no job ran on " + join(results.silent, ",") + ": " +
                                   quote(join(results.other_lines, "; ")));
}

}  // namespace

void check_nodes(CheckReport& report, bool expects_pmix, const std::string& only) {
  Words unchecked;
  for (const auto& [partition, nodes] : ask_idle_nodes(only, unchecked))
    report_partition(report, expects_pmix, partition, run_probe(partition, nodes));
  if (!unchecked.empty()) CheckReport::warn("nodes", "not idle, so not checked: " + join(unchecked, ","));
}

void check_own_network() {
  const auto library = fabric::library_for_gpus("/");
  if (!library) return CheckReport::pass("network", "no GPU driver is loaded, so NCCL is not used");
  const auto found = fabric::inspect("/", *library);
  if (!found)
    return CheckReport::pass("network", "there is no RDMA, Slingshot or EFA device, so ranks use TCP");
  if (!found->warning.empty()) return CheckReport::warn("network", found->warning);
  CheckReport::pass("network", "nothing was found that keeps ranks from using " + found->network);
}

}  // namespace strain::spank
