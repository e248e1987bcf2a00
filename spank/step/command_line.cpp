#include "spank/step/command_line.h"
#include "posix/environment.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace strain::spank {
namespace {

// These are srun's options in Slurm 22.05 to 26.05. Other plugins add more, so for an unknown option we look
// at the next word to decide whether it is a value.
constexpr std::string_view kTakeValue =
    "accel-bind account acctg-freq bb bbf bcast-exclude begin chdir cluster cluster-constraint clusters "
    "comment constraint container container-id container-type context core-spec cores-per-socket cpu-bind "
    "cpu-freq cpu_bind cpus-per-gpu cpus-per-task deadline deepspeed-bind deepspeed-iface deepspeed-offload "
    "deepspeed-port deepspeed-watch deepspeed-zero delay-boot dependency distribution epilog error exclude "
    "export extra extra-node-info gid gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task "
    "gres gres-flags het-group hint ignore-signals input job-name jobid licenses mail-type mail-user "
    "mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus mpi msg-timeout network nodefile nodelist nodes "
    "ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket ntasks-per-tres open-mode "
    "output pack-group partition power prefer priority profile prolog qos relative reservation segment "
    "signal slurmd-debug sockets-per-node switches task-epilog task-prolog tasks-per-node thread-spec "
    "threads threads-per-core time time-min tmp treewidth tres-bind tres-per-task uid wait wckey";
constexpr std::string_view kStandAlone =
    "async bcast compress contiguous deepspeed deepspeed-map deepspeed-report disable-status exact exclusive "
    "external-launcher help hold immediate interactive kill-on-bad-exit label multi-prog nice no-allocate "
    "no-kill oom-kill-step overcommit overlap oversubscribe parsable preserve-env propagate pty quiet "
    "quit-on-interrupt reboot resv-ports send-libs spread-job spread-segments stepmgr test-only unbuffered "
    "usage use-min-nodes verbose version wait-for-children whole x11";
constexpr std::string_view kShortTakeValue = "ABCDFGJLMNSTWbcdeimnopqrtwx";
constexpr std::string_view kShortOptionalValue = "IKk";

// Of the short options that have a value, only these are recorded.
constexpr auto kLongNames = std::to_array<std::pair<char, const char*>>({{'D', "chdir"},
                                                                         {'F', "nodefile"},
                                                                         {'G', "gpus"},
                                                                         {'K', "kill-on-bad-exit"},
                                                                         {'N', "nodes"},
                                                                         {'m', "distribution"},
                                                                         {'n', "ntasks"},
                                                                         {'r', "relative"},
                                                                         {'w', "nodelist"},
                                                                         {'x', "exclude"}});

struct KnownOption {
  std::string name;
  bool takes_value;
};

// getopt_long accepts any abbreviation that fits one option.
std::optional<KnownOption> look_up(const std::string& typed) {
  std::vector<KnownOption> fits;
  for (const bool takes_value : {true, false}) {
    for (const auto& name : split(takes_value ? kTakeValue : kStandAlone, " ")) {
      if (name == typed) return KnownOption{name, takes_value};
      if (name.starts_with(typed)) fits.push_back({name, takes_value});
    }
  }
  return fits.size() == 1 ? std::optional(fits[0]) : std::nullopt;
}

bool is_program(const std::string& word) {
  const auto runs = [](const std::string& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
  };
  return runs(word) ||
         std::ranges::any_of(split(environment_variable("PATH"), ":"),
                             [&](const std::string& folder) { return runs(folder + "/" + word); });
}

}  // namespace

CommandLine::CommandLine(const Words& argv) {
  bool in_command = false;
  for (size_t at = 1; at < argv.size();) {
    const std::string& word = argv[at];
    if (word == ":" || (word == "--" && !in_command)) {
      in_command = word == "--";  // a colon starts the next component of a heterogeneous step
      ++at;
    } else if (in_command || word.size() < 2 || word[0] != '-') {
      in_command = true;
      command_.push_back(argv[at++]);
    } else {
      at += word[1] == '-' ? read_long(argv, at) : read_short(argv, at);
    }
  }
}

size_t CommandLine::read_long(const Words& argv, size_t at) {
  const std::string& word = argv[at];
  const size_t equals = word.find('=');
  const std::string typed = word.substr(2, equals - 2);
  const auto known = look_up(typed);
  const std::string name = known ? known->name : typed;
  if (equals != std::string::npos || at + 1 == argv.size()) {
    options_.emplace_back(name, equals == std::string::npos ? "" : word.substr(equals + 1));
    return 1;
  }
  const std::string& next = argv[at + 1];
  if (name == "deepspeed" && !next.starts_with('-')) after_bare_option_ = next;
  const bool takes_next =
      known ? known->takes_value : !next.starts_with('-') && next != ":" && !is_program(next);
  options_.emplace_back(name, takes_next ? next : "");
  return takes_next ? 2 : 1;
}

size_t CommandLine::read_short(const Words& argv, size_t at) {
  const std::string& word = argv[at];
  const size_t letter = word.find_first_of(std::string(kShortTakeValue).append(kShortOptionalValue));
  if (letter == std::string::npos) return 1;
  const bool takes_next = letter + 1 == word.size() && at + 1 < argv.size() &&
                          kShortTakeValue.find(word[letter]) != std::string_view::npos;
  const std::string given = takes_next ? argv[at + 1] : word.substr(letter + 1);
  for (const auto& [short_name, name] : kLongNames) {
    if (word[letter] == short_name) options_.emplace_back(name, given);
  }
  return takes_next ? 2 : 1;
}

std::optional<std::string> CommandLine::value(const std::string& name) const {
  std::optional<std::string> last;
  for (const auto& [option, given] : options_) {
    if (option == name) last = given;
  }
  return last;
}

bool CommandLine::has_option_starting(const std::string& prefix) const {
  return std::ranges::any_of(options_, [&](const auto& option) { return option.first.starts_with(prefix); });
}

}  // namespace strain::spank
