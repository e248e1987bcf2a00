#include <algorithm>
#include <cstdio>

#include "spank/strainctl/commands.h"

namespace strain::spank {
namespace {

constexpr const char* kUsage = R"(Usage: strainctl COMMAND [OPTIONS]

  map --tasks N [--topology FILE.xml] [--gpus 0,2|none] [--cpus LIST]
      [--bind auto|core|numa|none] [--json]
        Show the GPU, cores, NUMA node and NIC that each of a node's tasks would get.

  exec [--deepspeed=CONFIG.json] [--deepspeed-OPTION=VALUE ...] -- COMMAND...
        Under plain srun, run COMMAND with the variables and binding of
        `srun --deepspeed`. Needs no plugin.

  run [--restarts N] [--shrink] [--progress PATH] -- srun ...
        In a job, run the step again after a failure, without the nodes to blame.

  check [--nodelist NODES] [--no-probe] [--network]
        Say whether this site is ready and, if not, what to change. Runs a short
        job on the idle nodes, unless --no-probe is given. With --network, say
        only whether NCCL can use this host's InfiniBand, Slingshot or EFA.

  stacks JOB[.STEP]
        Show where each rank of your running job is, with the odd ranks first.

See strainctl(1) and spank_strain(8).
)";

int dispatch(const Words& words) {
  // Everything after exec's own options belongs to the program, including --help.
  const auto is_option = [](const std::string& word) { return word.starts_with('-') && word != "--"; };
  const bool is_exec = !words.empty() && words[0] == "exec";
  const auto own_end =
      is_exec ? std::find_if_not(words.begin() + 1, words.end(), is_option) : std::ranges::find(words, "--");
  if (words.empty() ||
      std::any_of(words.begin(), own_end, [](auto& word) { return word == "--help" || word == "-h"; })) {
    std::fputs(kUsage, words.empty() ? stderr : stdout);
    return words.empty() ? 2 : 0;
  }
  const Words rest(words.begin() + 1, words.end());
  if (words[0] == "map") return map_command(rest);
  if (words[0] == "exec") return exec_command(rest);
  if (words[0] == "run") return run_command(rest);
  if (words[0] == "check") return check_command(rest);
  if (words[0] == "stacks") return stacks_command(rest);
  if (words[0] == "node-stacks") return node_stacks_command(rest);
  if (words[0] != "--version")
    throw Refusal("unknown command " + quote(words[0]) + "; use map, exec, run, check or stacks");
  std::puts("strainctl " STRAIN_VERSION);
  return 0;
}

}  // namespace

Arguments parse_arguments(const Words& words, const std::vector<OptionSpec>& specs) {
  Arguments arguments;
  auto word = words.begin();
  while (word != words.end() && word->starts_with('-')) {
    const std::string& typed = *word++;
    if (typed == "--") break;
    const size_t equals = typed.find('=');
    const std::string flag = typed.substr(0, equals);
    const auto spec =
        std::ranges::find(specs, flag, [](const OptionSpec& one) { return std::string("--") + one.name; });
    if (spec == specs.end()) throw Refusal("unknown option " + quote(flag) + "; see strainctl --help");
    std::string& value = arguments.options[spec->name];
    if (equals != std::string::npos) {
      if (spec->argument == OptionSpec::kNone) throw Refusal(flag + " takes no value");
      value = typed.substr(equals + 1);
    } else if (spec->argument == OptionSpec::kRequired) {
      if (word == words.end()) throw Refusal(flag + " needs a value: " + spec->value);
      value = *word++;
    }
  }
  arguments.rest.assign(word, words.end());
  return arguments;
}

}  // namespace strain::spank

int main(int count, char** words) {
  try {
    const int status = strain::spank::dispatch({words + 1, words + count});
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      throw strain::spank::Refusal("cannot write to standard output; is its disk full?");
    }
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "strainctl: error: %s\n", error.what());
    return 1;
  }
}
