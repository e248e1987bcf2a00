// Helpers for tests that act on a running step from outside, through a shell script.
#pragma once

#include <string>

#include "tests/cluster/probe.h"

namespace strain::test {

// These are the two ways to start ranks. Each goes after srun's other options.
inline std::string with_plugin() { return "--deepspeed"; }
inline std::string with_exec() { return strainctl_path() + " exec --"; }

// Runs `script` inside a job that holds the whole cluster, in an empty folder that is also HOME. The folder
// has `task` as the file of that name. The script can use these functions:
//
//   start OPTIONS...   runs `srun OPTIONS... bash task` in the background, with one task on each of two nodes
//   await FILE...      returns when the files exist
//   finish             waits for that srun, and exits with its status
//
// The outcome's `out` is the script's and the tasks', and its `err` is srun's alone.
inline Outcome run_script(const Cluster& cluster, const std::string& task, const std::string& script,
                          const std::string& job_options = "") {
  const ScratchDir folder;
  folder.write("task", task);
  folder.write("script", R"sh(
      start() { srun -N2 --ntasks-per-node=1 "$@" bash task 2>errors & step=$!; }
      await() { for file; do until [ -e "$file" ]; do sleep 0.05; done; done; }
      finish() { wait $step; exit; }
      )sh" + script);
  Outcome outcome =
      cluster.run(Command{"env", "--chdir", folder.path()} + words("salloc -N2 --exclusive " + job_options) +
                      words("bash script"),
                  {.environment = {{"HOME", folder.path()}}, .deadline = std::chrono::seconds(200)});
  if (std::filesystem::exists(folder / "errors")) outcome.err = contents(folder / "errors");
  return outcome;
}

inline std::string last_line(const std::string& text) {
  const std::string lines = text.substr(0, text.find_last_not_of('\n') + 1);
  return lines.substr(lines.rfind('\n') + 1);
}

}  // namespace strain::test
