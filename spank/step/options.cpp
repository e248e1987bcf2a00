#include "spank/step/options.h"

#include <algorithm>
#include <climits>

#include "spank/node/network.h"

namespace strain::spank {
namespace {

constexpr int kFirstUserPort = 1024, kLastPort = 65535;

[[noreturn]] void refuse_value(const std::string& name, const std::string& value, const std::string& wanted) {
  throw Refusal(name + " must be " + wanted + ", not " + quote(value));
}

// Returns the value's position among the choices.
int one_of(const std::string& name, const std::string& value, const Words& choices) {
  const auto found = std::ranges::find(choices, value);
  if (found == choices.end()) refuse_value(name, value, "one of " + join(choices, ", "));
  return static_cast<int>(found - choices.begin());
}

int number_from(const std::string& name, const std::string& value, int low, int high) {
  const auto number = to_number(value, low, high);
  if (!number)
    refuse_value(name, value, "a number from " + std::to_string(low) + " to " + std::to_string(high));
  return *number;
}

std::string network_from(const std::string& name, const std::string& value) {
  if (!is_network(value))
    refuse_value(name, value, "an interface's name, such as ib0, or a subnet, such as 10.1.0.0/16");
  return value;
}

// A rank's use of the CPU is counted in hundredths of a second, so a shorter time could not be judged.
int watch_seconds_from(const std::string& name, const std::string& value) {
  constexpr int kShortest = 3, kLongest = 604800;
  const auto seconds = value == "0" ? 0 : to_number(value, kShortest, kLongest);
  if (!seconds) refuse_value(name, value, "a number of seconds from 3 to 604800, or 0 for no watch");
  return *seconds;
}

void add_variable(Settings& settings, const std::string& assignment) {
  const std::string name = assignment.substr(0, assignment.find('='));
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (name.empty() || name == assignment || !std::ranges::all_of(name, plain)) {
    refuse_value("env", assignment, "NAME=VALUE");
  }
  settings.variables[name] = assignment.substr(name.size() + 1);
}

void apply_setting(Settings& settings, const std::string& name, const std::string& value) {
  if (name == "bind") {
    settings.binding = parse_binding(name, value);
  } else if (name == "ports") {
    const auto ports = parse_port_range(value);
    if (!ports) refuse_value(name, value, "a range within 1024-65535");
    settings.ports = ports;
  } else if (name == "iface") {
    settings.network = network_from(name, value);
  } else if (name == "suffix") {
    if (value.empty() || value.size() > 200) refuse_value(name, value, "the end of a host name, such as -ib");
    settings.suffix = value;
  } else if (name == "pmix") {
    settings.pmix = static_cast<PmixDefault>(one_of(name, value, {"auto", "yes", "no"}));
  } else if (name == "env") {
    add_variable(settings, value);
  } else if (name == "topology") {
    if (!value.starts_with('/')) refuse_value(name, value, "an absolute path");
    settings.topology = value;
  } else if (name == "grace") {
    settings.grace_seconds = number_from(name, value, 0, 3600);
  } else if (name == "watch") {
    settings.watch_seconds = watch_seconds_from(name, value);
  } else if (name == "report") {
    settings.report = one_of(name, value, {"no", "yes"}) == 1;
  } else if (name == "traceable") {
    settings.traceable = one_of(name, value, {"no", "yes"}) == 1;
  } else {
    throw Refusal("unknown setting " + quote(name));
  }
}

}  // namespace

Binding parse_binding(const std::string& name, const std::string& value) {
  return static_cast<Binding>(one_of(name, value, {"auto", "core", "numa", "none"}));
}

Options parse_options(const OptionValues& values) {
  Options options;
  for (const auto& [name, value] : values) {
    const std::string flag = "--" + name;
    if (name == "deepspeed") {
      if (value.size() >= PATH_MAX) refuse_value(flag, value, "a path of at most 4095 bytes");
      options.config = value;
    } else if (name == "deepspeed-bind") {
      options.binding = parse_binding(flag, value);
    } else if (name == "deepspeed-port") {
      options.port = number_from(flag, value, kFirstUserPort, kLastPort);
    } else if (name == "deepspeed-iface") {
      options.network = network_from(flag, value);
    } else if (name == "deepspeed-zero") {
      one_of(flag, value, {"0", "1", "2", "3"});
      options.zero_stage = value;
    } else if (name == "deepspeed-offload") {
      one_of(flag, value, {"none", "cpu", "nvme"});
      options.offload = value;
    } else if (name == "deepspeed-map") {
      options.map = true;
    } else if (name == "deepspeed-watch") {
      options.watch_seconds = watch_seconds_from(flag, value);
    } else if (name == "deepspeed-report") {
      if (value.size() >= PATH_MAX) refuse_value(flag, value, "a path of at most 4095 bytes");
      if (value != "off") options.report = value;
    } else {
      throw Refusal("unknown option " + quote(flag));
    }
  }
  return options;
}

std::optional<PortRange> parse_port_range(const std::string& text) {
  const size_t dash = text.find('-');
  const auto first = to_number(text.substr(0, dash), kFirstUserPort, kLastPort);
  const auto last =
      dash == std::string::npos ? first : to_number(text.substr(dash + 1), kFirstUserPort, kLastPort);
  if (!first || !last || *first > *last) return std::nullopt;
  return PortRange{*first, *last};
}

Settings parse_settings(const Words& arguments) {
  Settings settings;
  for (const auto& argument : arguments) {
    const size_t equals = argument.find('=');
    try {
      apply_setting(settings, argument.substr(0, equals),
                    equals == std::string::npos ? "" : argument.substr(equals + 1));
    } catch (const Refusal& refusal) {
      settings.problems.push_back(std::string("plugstack.conf: ") + refusal.what() +
                                  "; ignored, see spank_strain(8)");
    }
  }
  return settings;
}

OptionValues with_site_defaults(OptionValues values, const Settings& settings) {
  if (settings.watch_seconds > 0) values.emplace("deepspeed-watch", std::to_string(settings.watch_seconds));
  if (settings.report) values.emplace("deepspeed-report", "");
  return values;
}

}  // namespace strain::spank
