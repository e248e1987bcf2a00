// Tests the trainer's code for choosing its GPU, in a program that does not load LibTorch.
#include "tests/cluster/probe.h"
#include "tests/machine/guest.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

// Returns the PCI bus number of each rank's GPU, in rank order.
std::string trainers_gpus(const std::string& launcher) {
  const std::string libraries = build_dir() / "tests/lib/guest_cuda.so:" +=
      build_dir() / "tests/lib/dry_cuda.so";
  std::string addresses;
  const Outcome outcome = shell(launcher + " env LD_PRELOAD=" + libraries + " rank_probe device");
  for (const std::string& word : words(outcome.out)) {
    if (word.starts_with("0000:")) addresses += word.substr(5, 2) + " ";
  }
  return addresses;
}

}  // namespace

TEST_CASE("each rank of the trainer opens the one GPU that Slurm allows it") {
  CHECK(trainers_gpus("srun -n2 -c8 --gpus-per-node=4 --gpu-bind=map_gpu:3,0 --deepspeed") == "c2 41 ");
}

TEST_CASE("the trainer's ranks open different GPUs under every launcher", "[full]") {
  for (const std::string& launch_method : {kByPlugin, "--mpi=pmix " + kByExec, std::string("--mpi=pmix")}) {
    CAPTURE(launch_method);
    CHECK(trainers_gpus("srun -n4 -c4 --gpus-per-node=4 " + launch_method) == "41 42 c1 c2 ");
    CHECK(trainers_gpus("srun -n4 -c4 --gpus-per-node=4 --gpu-bind=map_gpu:3,0,2,1 " + launch_method) ==
          "c2 41 c1 42 ");
    // Slurm assigns the tasks to the sockets round-robin.
    CHECK(trainers_gpus("srun -n4 -c4 --gpus-per-node=4 --gpu-bind=closest " + launch_method) ==
          "c1 41 c2 42 ");
  }
}

}  // namespace strain::test
