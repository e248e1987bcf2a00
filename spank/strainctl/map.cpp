// `strainctl map`, which previews the placement of one node's tasks.
#include <algorithm>
#include <array>
#include <cstdio>
#include <numeric>

#include "spank/node/affinity.h"
#include "spank/node/discovery.h"
#include "spank/step/task.h"
#include "spank/strainctl/commands.h"

namespace strain::spank {
namespace {

CpuSet chosen_cpus(const Arguments& arguments, const Machine& machine) {
  if (!arguments.has("cpus")) return machine.is_this_host ? own_cpu_limits().inherited : machine.allowed;
  const std::string list = arguments.get("cpus"), usable = "the machine offers " + cpu_list(machine.allowed);
  const auto cpus = parse_cpu_list(list);
  if (!cpus || !intersects(*cpus, machine.allowed)) {
    throw Refusal("--cpus must be a list such as 0-15,64-79, not " + quote(list) + "; " + usable);
  }
  if (const CpuSet missing = *cpus & ~machine.allowed; missing.any()) {
    std::fprintf(stderr, "strainctl: warning: CPUs %s are left out; %s\n", cpu_list(missing).c_str(),
                 usable.c_str());
  }
  return *cpus & machine.allowed;
}

std::vector<GpuIndex> chosen_gpus(const Arguments& arguments, const Machine& machine) {
  std::vector<int> indexes(machine.gpus.size());
  std::iota(indexes.begin(), indexes.end(), 0);
  if (arguments.has("gpus")) {
    const std::string list = arguments.get("gpus");
    const auto given = to_numbers(list == "none" ? "" : list, static_cast<int>(machine.gpus.size()));
    if (!given || std::ranges::any_of(*given, [&](int gpu) { return std::ranges::count(*given, gpu) > 1; })) {
      throw Refusal("--gpus must be none, or different indexes from 0 such as 0,2, not " + quote(list) +
                    "; the machine has " + count_of(machine.gpus.size(), "GPU"));
    }
    indexes = *given;
  }
  return {indexes.begin(), indexes.end()};
}

std::string json_string(const std::string& text) {
  std::string json = "\"";
  for (const unsigned char c : text) {
    std::array<char, 8> escape{};
    std::snprintf(escape.data(), escape.size(),
                  c < ' ' || c > '~' || c == '"' || c == '\\' ? "\\u%04x" : "%c", c);
    json += escape.data();
  }
  return json + "\"";
}

std::string json_object(const Machine& machine, const Placement& placement, size_t task) {
  Words nics;
  for (const auto& nic : placement.nics) nics.push_back(json_string(nic));
  return R"({"local_rank": )" + std::to_string(task) + R"(, "gpu": )" +
         (placement.gpu ? json_string(machine.gpus[*placement.gpu].address) : "null") + R"(, "cpus": )" +
         json_string(cpu_list(placement.cpus)) + R"(, "numa": [)" + join(placement.numa, ", ") +
         R"(], "nics": [)" + join(nics, ", ") + "]}";
}

}  // namespace

int map_command(const Words& words) {
  const Arguments arguments = parse_arguments(words, {{"topology", "FILE.xml", OptionSpec::kRequired},
                                                      {"tasks", "N", OptionSpec::kRequired},
                                                      {"gpus", "0,2|none", OptionSpec::kRequired},
                                                      {"cpus", "LIST", OptionSpec::kRequired},
                                                      {"bind", "auto|core|numa|none", OptionSpec::kRequired},
                                                      {"json", "", OptionSpec::kNone}});
  if (!arguments.rest.empty()) throw Refusal("map takes only options, not " + quote(arguments.rest[0]));
  if (!arguments.has("tasks")) throw Refusal("map needs --tasks N, the number of tasks on the node");
  const auto tasks = to_number(arguments.get("tasks"), 1, kMaxCpus);
  if (!tasks) throw Refusal("--tasks must be a number from 1 to 8192, not " + quote(arguments.get("tasks")));
  if (arguments.has("topology") && arguments.get("topology").empty())
    throw Refusal("--topology names no file");
  const Binding binding =
      arguments.has("bind") ? parse_binding("--bind", arguments.get("bind")) : Binding::kAuto;

  const Machine machine = read_machine(arguments.get("topology"));
  const std::vector<GpuIndex> gpus = chosen_gpus(arguments, machine);
  if (!gpus.empty() && *tasks > std::ssize(gpus)) {
    throw Refusal(count_of(*tasks, "task") + " but " + count_of(gpus.size(), "GPU") +
                  ", and ranks cannot share one; use --tasks " + std::to_string(gpus.size()) +
                  ", or --gpus none");
  }

  const bool json = arguments.has("json");
  Words lines;
  for (const Placement& placement : place(machine, chosen_cpus(arguments, machine), gpus, *tasks, binding)) {
    const size_t task = lines.size();
    lines.push_back(json ? json_object(machine, placement, task)
                         : "local_rank=" + std::to_string(task) + " " +
                               placement_text(machine, placement, "none"));
  }
  std::puts((json ? "[\n  " + join(lines, ",\n  ") + "\n]" : join(lines, "\n")).c_str());
  return 0;
}

}  // namespace strain::spank
