// Tests the bash completion and the module file of an installation.
#include "tests/cluster/probe.h"
#include "tests/package/installed.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

// Returns what Tab offers at the end of a line, with a space after each word. `line` starts with the
// program's name.
std::string completions(const Prefix& prefix, const Command& line) {
  const char* press_tab = R"sh(
      source "$0/share/bash-completion/completions/$1"
      PATH=$0/bin:$PATH COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
      [[ $(complete -p "$1") =~ -F\ ([^ ]+) ]] && "${BASH_REMATCH[1]}" "$1" "${COMP_WORDS[@]: -1}" "${COMP_WORDS[-2]}"
      for word in "${COMPREPLY[@]}"; do printf '%s ' "$word"; done)sh";
  return run_ok(Command{"bash", "-c", press_tab, prefix.path()} + line).out;
}

TEST_CASE("bash completes commands, each one's own flags, and their choices") {
  const Prefix trainer("trainer"), plugin("plugin");
  CHECK(completions(trainer, words("strain t")) == "train tokenize ");
  CHECK(completions(trainer, words("strain train --learn")) == "--learning_rate ");
  CHECK(completions(trainer, words("strain export --learn")).empty());
  CHECK(completions(trainer, words("strain train --task s")) == "summarization sft ");
  CHECK(completions(trainer, words("strain export --dtype = b")) == "bf16 ");
  CHECK(completions(trainer, words("strain train --train_file f")).empty());  // so bash offers files

  CHECK(completions(plugin, {"strainctl", ""}) == "--help --version map exec run check stacks ");
  CHECK(completions(plugin, words("strainctl check --")) == "--nodelist --no-probe --network ");
  CHECK(completions(plugin, words("strainctl map --t")) == "--tasks --topology ");
  CHECK(completions(plugin, words("strainctl map --bind n")) == "numa none ");
}

TEST_CASE("the module file gives a shell the trainer, its manual and its completion") {
  const char* lmod = "/usr/share/lmod/lmod/init/bash";
  if (!std::filesystem::exists(lmod)) skip("Lmod is not installed");
  const Prefix prefix("trainer");
  const char* session = R"sh(
      source "$0" && module use "$HOME/share/strain/modulefiles" && module load strain || exit
      strain --version && ls "${MANPATH%%:*}/man1" && complete -p strain
      module unload strain && ! command -v strain)sh";
  CHECK_THAT(run_ok(words("env -i PATH=/usr/bin:/bin") +
                    Command{"HOME=" + prefix.path().string(), "bash", "-c", session, lmod})
                 .out,
             has("strain 0.") && has("strain.1") && has("-F _strain"));
}

}  // namespace
}  // namespace strain::test
