// Tests what a task gets on a synthetic node. gpus_test.cpp covers the choice of GPU.
#include "spank/step/task.h"

#include "spank/node/discovery.h"
#include "tests/cluster/probe.h"
#include "tests/support/catch.h"

using namespace strain::spank;
using namespace strain::test;

namespace {

// One node of two sockets. GPUs 0 and 1 (e0, e1) are next to cores 4-7; 2 and 3 (f0, f1) are next to 0-3.
struct Site {
  Step step{.rendezvous = {.address = "10.0.0.1", .port = 20000}};
  Node node{.machine = read_machine(write_topology(ScratchDir(), "pack:2 numa:1 core:4 pu:1", 2)),
            .step_cores = {0, 1, 2, 3, 4, 5, 6, 7}};
  Environment::Variables inherited;

  int gpus = 0;  // the number of GPUs in the step; every task sees them all

  TaskPlan plan(int rank, int tasks) const {
    Environment::Variables variables = inherited;
    variables.insert({{"SLURM_PROCID", std::to_string(rank)},
                      {"SLURM_LOCALID", std::to_string(rank)},
                      {"SLURM_GTIDS", join(std::vector<int>(tasks), ",")},
                      {"SLURM_NODEID", "0"},
                      {"SLURM_STEP_NUM_TASKS", std::to_string(tasks)},
                      {"SLURM_STEP_NUM_NODES", "1"}});
    GpuView view;
    for (int gpu = 0; gpu < gpus; ++gpu) view.push_back(node.machine.gpus[gpu].address);
    Node surveyed = node;
    surveyed.gpus = {.granted = gpus, .views = std::vector<GpuView>(tasks, view)};
    return plan_task(step, surveyed, {.inherited = node.machine.allowed}, Environment(variables));
  }
};

// Returns LOCAL_RANK, STRAIN_GPU, the cores and the warnings' topics.
std::string summary(const TaskPlan& plan) {
  Words parts{plan.environment.get("LOCAL_RANK"), plan.environment.get("STRAIN_GPU"),
              cpu_list(plan.placement.cpus)};
  for (const Warning& warning : plan.warnings) parts.push_back(warning.topic);
  std::erase(parts, "");
  return join(parts, " ");
}

}  // namespace

TEST_CASE("a launcher keeps the node's cores, and its workers each get a share of the threads") {
  Site site;
  site.gpus = 4;
  CHECK(summary(site.plan(0, 1)) == "0 0000:e0:00.0 0-7 idle");
  CHECK(site.plan(0, 1).environment.get("OMP_NUM_THREADS") == "8");
  site.step.command = {"bash", "-c", "cd x; /opt/bin/torchrun --nproc-per-node 4 train.py"};
  CHECK(summary(site.plan(0, 1)) == "0 0000:e0:00.0 0-7");
  CHECK(site.plan(0, 1).environment.get("OMP_NUM_THREADS") == "2");
}

TEST_CASE("an outer step's defaults give way to the inner step's, but not once the user has changed them") {
  Site site;
  site.inherited = {{"OMP_NUM_THREADS", "8"}};
  CHECK(site.plan(0, 4).environment.get("OMP_NUM_THREADS") == "8");

  site.inherited = Site().plan(0, 1).environment.variables();
  std::erase_if(site.inherited, [](const auto& entry) { return entry.first.starts_with("SLURM_"); });
  CHECK(site.plan(0, 4).environment.get("OMP_NUM_THREADS") == "2");
  CHECK(site.plan(0, 4).environment.get("APPTAINERENV_OMP_NUM_THREADS") == "2");
  site.inherited["OMP_NUM_THREADS"] = "3";
  CHECK(site.plan(0, 4).environment.get("APPTAINERENV_OMP_NUM_THREADS") == "3");
}

TEST_CASE("NCCL is given the exact interface where another's name starts the same") {
  Site site;
  for (const auto& [name, address] : {std::pair("eth1", "10.1.0.5"), {"eth10", "fd00::5"}}) {
    site.node.interfaces.push_back({name, address, Subnet::parse(address).value()});
  }
  site.step.rendezvous.other_addresses = {"10.1.0.1", "fd00::1"};
  site.step.options.network = "10.1.0.0/23";
  CHECK(site.plan(0, 1).environment.get("NCCL_SOCKET_IFNAME") == "=eth1");
  site.step.options.network = "fd00::/64";
  CHECK(site.plan(0, 1).environment.get("NCCL_SOCKET_IFNAME") == "eth10");
  CHECK(site.plan(0, 1).environment.get("MASTER_ADDR") == "fd00::1");

  site.step.options.network = "";
  site.step.settings.network = "ib0";
  CHECK(summary(site.plan(0, 1)) == "0 0-7 network");
}
