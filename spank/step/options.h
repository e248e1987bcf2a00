// The options that a user gives on the command line, and the settings that an admin writes in plugstack.conf.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "spank/base/text.h"
#include "spank/placement/placement.h"

namespace strain::spank {

struct OptionSpec {
  enum Argument { kNone, kRequired, kOptional };  // as getopt_long numbers them

  const char* name;
  const char* value;
  Argument argument;
  const char* help;
};

inline constexpr std::array<OptionSpec, 9> kOptionSpecs{{
    {"deepspeed", "[CONFIG.json|off]", OptionSpec::kOptional,
     "Set up each task as a rank of a PyTorch or DeepSpeed job: variables, rendezvous and binding. CONFIG "
     "becomes the trainer's default."},
    {"deepspeed-bind", "auto|core|numa|none", OptionSpec::kRequired,
     "CPU and memory binding near the rank's GPU."},
    {"deepspeed-port", "N", OptionSpec::kRequired, "The rendezvous port, MASTER_PORT."},
    {"deepspeed-iface", "NAME|CIDR", OptionSpec::kRequired, "The network for MASTER_ADDR, NCCL and Gloo."},
    {"deepspeed-zero", "0|1|2|3", OptionSpec::kRequired, "Override the trainer's ZeRO stage."},
    {"deepspeed-offload", "none|cpu|nvme", OptionSpec::kRequired, "Override where the trainer offloads."},
    {"deepspeed-map", "", OptionSpec::kNone, "Print each rank's host, GPU, cores, NUMA node and NIC."},
    {"deepspeed-watch", "SECONDS", OptionSpec::kRequired,
     "End the step, and say where each rank is, if no rank makes progress for this long. 0 turns it off."},
    {"deepspeed-report", "[FILE.json|off]", OptionSpec::kOptional,
     "At the end of the step, say how well it used its GPUs, cores, memory and network."},
}};

// Maps each option's name to its value as the user typed it.
using OptionValues = std::map<std::string, std::string>;

struct Options {
  std::string config;
  std::optional<Binding> binding;
  std::optional<int> port;
  std::string network;
  std::string zero_stage;
  std::string offload;
  bool map = false;
  int watch_seconds = 0;              // 0 if the step is not watched
  std::optional<std::string> report;  // set if usage is reported; not empty if it names a file for the JSON
};

// Throws Refusal for a bad value.
Options parse_options(const OptionValues& values);
Binding parse_binding(const std::string& name, const std::string& value);

struct PortRange {
  int first = 0;
  int last = 0;

  bool holds(int port) const { return first <= port && port <= last; }
  bool overlaps(const PortRange& other) const { return first <= other.last && other.first <= last; }
  std::string text() const { return std::to_string(first) + "-" + std::to_string(last); }
};

// Parses "FIRST-LAST" or a single port.
std::optional<PortRange> parse_port_range(const std::string& text);

enum class PmixDefault { kWhereOffered, kAlways, kNever };

struct Settings {
  Binding binding = Binding::kAuto;
  std::optional<PortRange> ports;
  std::string network;
  std::string suffix;
  PmixDefault pmix = PmixDefault::kWhereOffered;
  std::map<std::string, std::string> variables;
  std::string topology;
  int grace_seconds = 5;
  int watch_seconds = 0;
  bool report = false;
  bool traceable = true;  // see watch::allow_sampling()
  Words problems;         // a message for each setting that was ignored
};

// A bad setting must not stop anyone's job, so it is ignored and described in `problems`.
Settings parse_settings(const Words& arguments);

// Adds the options that the site turns on, unless the user has chosen. Only srun calls this, so that it and
// all the nodes agree.
OptionValues with_site_defaults(OptionValues values, const Settings& settings);

}  // namespace strain::spank
