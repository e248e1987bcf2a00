// Tests the trainer's code for finding its memory limit, in a program that does not load LibTorch.
#include "tests/cluster/probe.h"
#include "tests/machine/guest.h"
#include "tests/support/catch.h"

namespace strain::test {

TEST_CASE("the trainer's memory limit is the one that the kernel enforces") {
  // --mem-per-gpu appears in no variable that the trainer reads, so the limit must come from the cgroup.
  const std::string step = "srun -n1 --gpus=2 --mem-per-gpu=40 memory_probe ";
  CHECK_THAT(shell(step + "90").out, has("80 MiB\nused"));
  const Outcome beyond = run(words(step + "110"));
  CHECK(beyond.status != 0);
  CHECK(beyond.out == "80 MiB\n");
}

TEST_CASE("the trainer finds its step's memory limit however that was asked for", "[full]") {
  const auto [launcher, limit] = GENERATE(table<std::string, std::string>({
      {"srun -n1 --mem=100", "100 MiB"},
      {"srun -n1 -c4 --mem-per-cpu=20", "80 MiB"},
      {"srun -n1 -c2", "256 MiB"},  // DefMemPerCPU
      {"salloc -n2 -c2 --mem=200 srun -n1 --mem=60", "60 MiB"},
      {"salloc -n2 -c2 --mem-per-cpu=30 srun -n1 -c2 --exact", "60 MiB"},
      {"salloc -n2 -c2 --mem=200 srun -n1 -c2 --mem-per-cpu=30", "60 MiB"},
      // The step gets both threads of its core, so Slurm's variables give 60 MiB, but its cgroup has 30.
      {"salloc -n1 -c2 --mem-per-cpu=30 srun -n1 -c1", "30 MiB"},
  }));
  CAPTURE(launcher);
  CHECK_THAT(shell(launcher + " memory_probe 90").out, has(limit + "\nused"));
  CHECK(run(words(launcher + " memory_probe 110")).out == limit + "\n");
}

}  // namespace strain::test
