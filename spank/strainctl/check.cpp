#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "spank/environment.h"
#include "spank/rendezvous.h"
#include "spank/strainctl/commands.h"
#include "spank/strainctl/plugstack.h"
#include "spank/strainctl/slurm_tools.h"

namespace strain::spank {
namespace {

bool contains(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

// From `scontrol show config`, whose lines are "Name   = value".
OptionValues ask_configuration() {
  OptionValues values;
  for (const auto& line : split(ask_slurm({"scontrol", "show", "config"}), "\n")) {
    const Words words = split(line, " ");
    if (words.size() > 2 && words[1] == "=" && words[2] != "(null)") values[words[0]] = words[2];
  }
  return values;
}

// The nodes that are idle, each under the first partition that has it. The others go to `busy`.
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

// Otherwise the probe would be a step of the job that we happen to be in.
void leave_job() {
  const Environment inherited(environ);
  for (const auto& [name, value] : inherited.variables()) {
    if (name.starts_with("SLURM_") && !name.starts_with("SLURM_CONF")) unsetenv(name.c_str());
  }
}

class SiteCheck {
 public:
  bool ready() const { return ready_; }

  // Returns whether srun has the plugin.
  bool check_plugin() {
    const std::string main_file = config_["SLURM_CONF"];
    const std::string file = config_.contains("PlugStackConfig")
                                 ? config_["PlugStackConfig"]
                                 : main_file.substr(0, main_file.rfind('/') + 1) + "plugstack.conf";
    const auto entries = read_plugstack(file, config_["PluginDir"]);
    const auto named = [](const char* name) {
      return [=](const StackEntry& entry) {
        return contains(entry.path.substr(entry.path.rfind('/') + 1), name);
      };
    };
    const auto ours = std::ranges::find_if(entries, named("spank_strain"));
    const bool loads = contains(run_tool({"srun", "--help"}).text, "--deepspeed-map");
    if (ours == entries.end()) {
      if (loads)
        warn("plugin", "srun has it, but " + file +
                           " cannot be read here or does not list it, so its settings are unchecked");
      if (!loads)
        fail("plugin",
             file + " does not list it; add `optional /path/to/spank_strain.so`, or use `strainctl exec`");
      return loads;
    }
    check_build(ours->path, loads);
    if (ours->required)
      warn("plugin", "it is `required`, so after a Slurm upgrade it stops every job; make it `optional`");
    if (std::any_of(ours, entries.end(), named("pyxis")))
      warn("plugin", "it comes before pyxis; move it after");
    settings_ = parse_settings(ours->arguments);
    for (const auto& complaint : settings_.complaints) fail("settings", complaint);
    return loads;
  }

  void check_pmix() {
    if (settings_.pmix == PmixDefault::kNever) return pass("PMIx", "not the default (pmix=no)");
    if (contains(run_tool({"srun", "--mpi=list"}).text, "pmix")) return pass("PMIx", "Slurm has its plugin");
    if (settings_.pmix == PmixDefault::kAlways)
      return fail("PMIx", "pmix=yes, but Slurm has no PMIx plugin; remove the setting");
    warn("PMIx",
         "Slurm has no PMIx plugin; Python jobs work, but for `strain train` on several ranks build Slurm "
         "--with-pmix");
  }

  void check_ports() {
    const std::string parameters = join(split(config_["MpiParams"], ","), " ");
    const auto reserved = parse_port_range(field(parameters, "ports"));
    const PortRange ephemeral = ephemeral_ports();
    const PortRange used = settings_.ports.value_or(reserved.value_or(kDefaultPorts));
    const auto sruns = parse_port_range(config_["SrunPortRange"]);
    if (used.overlaps(ephemeral)) {
      warn("ports", used.text() + " overlaps the kernel's ephemeral ports, " + ephemeral.text() +
                        "; move one of them");
    } else if (sruns && used.overlaps(*sruns)) {
      warn("ports", used.text() + " overlaps SrunPortRange; set ports= to another range");
    } else if (reserved && used.overlaps(*reserved)) {
      pass("ports", "Slurm reserves each step's from " + reserved->text());
    } else {
      warn("ports", "taken from " + used.text() +
                        " by job and step id, which can collide on a shared node; set "
                        "MpiParams=ports=" +
                        used.text() + " in slurm.conf to have Slurm reserve them");
    }
  }

  void check_nodes(const std::string& only) {
    Words unchecked;
    for (const auto& [partition, nodes] : ask_idle_nodes(only, unchecked)) probe(partition, nodes);
    if (!unchecked.empty()) warn("nodes", "not idle, so not checked: " + join(unchecked, ","));
  }

 private:
  static void say(const char* verdict, const char* topic, const std::string& text) {
    std::printf("%-8s%-10s%s\n", verdict, topic, text.c_str());
    std::fflush(stdout);
  }
  static void pass(const char* topic, const std::string& text) { say("ok", topic, text); }
  static void warn(const char* topic, const std::string& text) { say("warning", topic, text); }
  void fail(const char* topic, const std::string& text) {
    say("FAILED", topic, text);
    ready_ = false;
  }

  void check_build(const std::string& path, bool loads) {
    const std::string version = config_["SLURM_VERSION"], running = version.substr(0, version.rfind('.'));
    const auto release = built_for(path);
    if (!release) return fail("plugin", path + " is missing, unreadable or another file; install it there");
    const std::string fact = path + " is built for Slurm " + *release + ", and " + version + " is running";
    if (*release != running) return fail("plugin", fact + "; rebuild it with that release's headers");
    if (!loads) return fail("plugin", "srun does not load " + path + "; `srun -vvv --help` tells why");
    pass("plugin", fact);
  }

  void probe(const std::string& partition, const Words& nodes) {
    const ToolOutput output = run_tool(
        {"srun", "--job-name=strainctl-check", "--immediate=20", "--time=1", "--export=NONE", "--chdir=/",
         "--partition=" + partition, "--nodelist=" + join(nodes, ","),
         "--nodes=" + std::to_string(nodes.size()), "--ntasks-per-node=1", "--kill-on-bad-exit=0",
         "--deepspeed", "/bin/sh", "-c", R"(echo "probe node=$SLURMD_NODENAME rank=$RANK pmix=$PMIX_RANK")"});
    Words silent = nodes, with_plugin, without_plugin, without_pmix, other_lines;
    for (const auto& line : split(output.text, "\n")) {
      const std::string node = field(line, "node");
      if (!line.starts_with("probe ") || std::erase(silent, node) == 0) {
        other_lines.push_back(line);
        continue;
      }
      (field(line, "rank").empty() ? without_plugin : with_plugin).push_back(node);
      if (field(line, "pmix").empty()) without_pmix.push_back(node);
    }
    if (!with_plugin.empty())
      pass("nodes", "the plugin runs on " + count_of(with_plugin.size(), "node") + " of " + partition);
    if (!without_plugin.empty()) {
      fail("nodes", "no plugin on " + join(without_plugin, ",") +
                        "; give them the same spank_strain.so and plugstack.conf");
    }
    if (!without_pmix.empty() && settings_.pmix != PmixDefault::kNever) {
      warn("PMIx", "tasks start without it on " + count_of(without_pmix.size(), "node") +
                       "; `srun --mpi=pmix true` tells why");
    }
    if (!silent.empty())
      warn("nodes", "no job ran on " + join(silent, ",") + ": " + quote(join(other_lines, "; ")));
  }

  OptionValues config_ = ask_configuration();
  Settings settings_;
  bool ready_ = true;
};

}  // namespace

int check_command(const Words& words) {
  const Arguments arguments = parse_arguments(
      words, {{"nodelist", "NODES", OptionSpec::kRequired}, {"no-probe", "", OptionSpec::kNone}});
  if (!arguments.rest.empty()) throw Refusal("check takes only options, not " + quote(arguments.rest[0]));
  if (!own_variable("SLURM_JOB_ID").empty()) leave_job();
  SiteCheck site;
  const bool has_plugin = site.check_plugin();
  site.check_pmix();
  site.check_ports();
  if (has_plugin && !arguments.has("no-probe")) site.check_nodes(arguments.get("nodelist"));
  return site.ready() ? 0 : 1;
}

}  // namespace strain::spank
