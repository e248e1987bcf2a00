// `strainctl check`, which tells an admin whether the site is set up correctly.
#include <unistd.h>

#include <algorithm>

#include "posix/environment.h"
#include "spank/base/environment.h"
#include "spank/step/rendezvous.h"
#include "spank/strainctl/check_nodes.h"
#include "spank/strainctl/commands.h"
#include "spank/strainctl/plugstack.h"
#include "spank/strainctl/slurm_tools.h"

namespace strain::spank {
namespace {

bool contains(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

// Parses the output of `scontrol show config`, whose lines have the form "Name = value".
OptionValues ask_configuration() {
  OptionValues values;
  for (const auto& line : split(ask_slurm({"scontrol", "show", "config"}), "\n")) {
    const Words words = split(line, " ");
    if (words.size() > 2 && words[1] == "=" && words[2] != "(null)") values[words[0]] = words[2];
  }
  return values;
}

// Unsets the current job's variables. Otherwise the probe would run as a step of that job.
void leave_job() {
  const Environment inherited(environ);
  for (const auto& [name, value] : inherited.variables()) {
    if (name.starts_with("SLURM_") && !name.starts_with("SLURM_CONF")) unsetenv(name.c_str());
  }
}

class SiteCheck : public CheckReport {
 public:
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
      warn("plugin", "it is listed before pyxis in plugstack.conf; list it after pyxis");
    settings_ = parse_settings(ours->arguments);
    for (const auto& problem : settings_.problems) fail("settings", problem);
    return loads;
  }

  void check_pmix() {
    if (settings_.pmix == PmixDefault::kNever) return pass("PMIx", "not the default (pmix=no)");
    if (contains(run_tool({"srun", "--mpi=list"}).text, "pmix")) {
      const std::string other = other_default_mpi();
      tasks_get_pmix_ = other.empty();
      return pass("PMIx", "Slurm has its plugin" +
                              (other.empty() ? ""
                                             : "; MpiDefault=" + other +
                                                   " stays in effect for programs other than `strain`"));
    }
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
    const auto srun_ports = parse_port_range(config_["SrunPortRange"]);
    if (used.overlaps(ephemeral)) {
      warn("ports", used.text() + " overlaps the kernel's ephemeral ports, " + ephemeral.text() +
                        "; change one of the two ranges");
    } else if (srun_ports && used.overlaps(*srun_ports)) {
      warn("ports", used.text() + " overlaps SrunPortRange; set ports= to another range");
    } else if (reserved && used.overlaps(*reserved)) {
      pass("ports", "Slurm reserves each step's port from " + reserved->text());
    } else {
      warn("ports", "taken from " + used.text() +
                        " by job and step id, which can collide on a shared node; set "
                        "MpiParams=ports=" +
                        used.text() + " in slurm.conf to have Slurm reserve them");
    }
  }

  void check_nodes(const std::string& only) { spank::check_nodes(*this, tasks_get_pmix_, only); }

 private:
  // Returns the site's MpiDefault, or "" if that is none or PMIx.
  std::string other_default_mpi() {
    const std::string& type = config_["MpiDefault"];
    return type == "none" || type.starts_with("pmix") ? "" : type;
  }

  void check_build(const std::string& path, bool loads) {
    const std::string version = config_["SLURM_VERSION"], running = version.substr(0, version.rfind('.'));
    const auto release = built_for(path);
    if (!release)
      return fail("plugin", path + " is missing, unreadable or not this plugin; install the plugin there");
    const std::string fact = path + " is built for Slurm " + *release + ", and " + version + " is running";
    if (*release != running) return fail("plugin", fact + "; rebuild it with that release's headers");
    if (!loads) return fail("plugin", "srun does not load " + path + "; `srun -vvv --help` tells why");
    pass("plugin", fact);
  }

  OptionValues config_ = ask_configuration();
  Settings settings_;
  bool tasks_get_pmix_ = false;  // set by check_pmix()
};

}  // namespace

int check_command(const Words& words) {
  const Arguments arguments = parse_arguments(words, {{"nodelist", "NODES", OptionSpec::kRequired},
                                                      {"no-probe", "", OptionSpec::kNone},
                                                      {"network", "", OptionSpec::kNone}});
  if (!arguments.rest.empty()) throw Refusal("check takes only options, not " + quote(arguments.rest[0]));
  if (arguments.has("network")) {
    if (arguments.options.size() > 1)
      throw Refusal("--network checks only this host, and takes no other option");
    check_own_network();
    return 0;
  }
  if (!environment_variable("SLURM_JOB_ID").empty()) leave_job();
  SiteCheck site;
  const bool has_plugin = site.check_plugin();
  site.check_pmix();
  site.check_ports();
  if (has_plugin && !arguments.has("no-probe")) site.check_nodes(arguments.get("nodelist"));
  return site.ready() ? 0 : 1;
}

}  // namespace strain::spank
