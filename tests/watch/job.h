// Runs the scripts of this folder as the steps of one job.
#pragma once

#include <algorithm>

#include "tests/cluster/script.h"
#include "tests/support/catch.h"

namespace strain::test {

// Returns the place of the line that ends with this comment, such as "ranks.py:30".
inline std::string line_of(const std::string& comment, const std::string& file = "ranks.py") {
  const std::string text = contents(source_dir() / "tests/watch" / file);
  const std::string before = text.substr(0, text.find("# " + comment + "\n"));
  return file + ":" + std::to_string(std::ranges::count(before, '\n') + 1);
}

// The constructor runs `script` in a job that holds the whole cluster. The script can use:
//
//   step NAME OPTIONS...   starts `srun OPTIONS...` in a new folder NAME, and returns when its tasks run
//   await FILE...          returns when the files exist, or their steps have ended
//   stacks NAME [.STEP]    runs `strainctl stacks` as if it were the step NAME
//   $PLUGIN, $EXEC         the two ways to start ranks, with a watch of 3 seconds
//   $RANKS, $TORCH_RANKS   the scripts, with their interpreter
//
// Steps run side by side but start in turn, because slurmd 22.05.8 can crash when launches overlap.
class WatchedJob {
 public:
  static void skip_without_python() {
    if (python().empty()) skip("STRAIN_PYTHON was not given to CMake");
  }

  WatchedJob(const Cluster& cluster, const std::string& script, int nodes = 2) {
    // On a later release of Slurm, Python runs outside that release's system, and shares only /tmp with it.
    std::filesystem::copy(source_dir() / "tests/watch", folder_ / "scripts");
    std::filesystem::copy(build_dir() / "tests/lib/libcudart_slow.so", folder_ / "scripts");
    folder_.write("script", R"sh(
        record() { mkdir -p $1; cd $1; "${@:2}" >out 2>err; echo $? >status; }
        step() {
          record $1 srun --overlap --task-prolog=$SCRIPTS/started.sh "${@:2}" &
          await $1/started
        }
        await() { for file; do until [ -e "$file" -o -e "${file%/*}/status" ]; do sleep 0.05; done; done; }
        stacks() { (record $1 strainctl stacks $SLURM_JOB_ID$2); }
        PLUGIN=--deepspeed-watch=3 EXEC="strainctl exec $PLUGIN --"
        RANKS="python $SCRIPTS/ranks.py" TORCH_RANKS="python $SCRIPTS/torch_ranks.py"
        )sh" + script + "\nwait");
    const std::string path = build_dir() / "bin:" += std::filesystem::path(python()).parent_path() += ":";
    const Outcome job =
        cluster.run({"env", "--chdir", folder_.path(), "salloc", "-N" + std::to_string(nodes), "--exclusive",
                     "bash", "script"},
                    {.environment = {{"HOME", folder_.path()},
                                     {"PATH", path + std::getenv("PATH")},
                                     {"SCRIPTS", folder_ / "scripts"},
                                     {"SLOW_DEVICE", folder_ / "scripts/libcudart_slow.so"}}});
    UNSCOPED_INFO(job.out + job.err);
  }

  Outcome operator[](const std::string& step) const {
    return {std::stoi(contents(folder_ / (step + "/status"))), contents(folder_ / (step + "/out")),
            contents(folder_ / (step + "/err"))};
  }

  std::string file(const std::string& name) const { return contents(folder_ / name); }

 private:
  ScratchDir folder_;
};

}  // namespace strain::test
