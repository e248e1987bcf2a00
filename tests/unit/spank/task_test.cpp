// Tasks planned from the environments that Slurm's gres plugins build, for what a test cluster cannot have:
// device cgroups, UUIDs, MIG and AMD.
#include "spank/task.h"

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
  std::string handles_name = "CUDA_VISIBLE_DEVICES";

  void grant(const std::string& ids, const std::string& handles) {
    node.step_gpus = {split(ids, ","), split(handles, ",")};
  }

  TaskPlan plan(int rank, int tasks, const GpuList& seen) const {
    Environment::Variables variables = inherited;
    variables.insert({{"SLURM_PROCID", std::to_string(rank)},
                      {"SLURM_LOCALID", std::to_string(rank)},
                      {"SLURM_GTIDS", join(std::vector<int>(tasks), ",")},
                      {"SLURM_NODEID", "0"},
                      {"SLURM_STEP_NUM_TASKS", std::to_string(tasks)},
                      {"SLURM_STEP_NUM_NODES", "1"},
                      {"SLURM_GPUS_ON_NODE", std::to_string(node.step_gpus.ids.size())},
                      {"SLURM_STEP_GPUS", join(seen.ids, ",")},
                      {handles_name, join(seen.handles, ",")}});
    return plan_task(step, node, {.inherited = node.machine.allowed}, Environment(variables));
  }
  TaskPlan plan(int rank, int tasks) const { return plan(rank, tasks, node.step_gpus); }
};

// LOCAL_RANK, STRAIN_GPU, the cores, and the warnings' topics.
std::string summary(const TaskPlan& plan) {
  Words parts{plan.environment.get("LOCAL_RANK"), plan.environment.get("STRAIN_GPU"),
              cpu_list(plan.placement.cpus)};
  for (const Warning& warning : plan.warnings) parts.push_back(warning.topic);
  std::erase(parts, "");
  return join(parts, " ");
}

}  // namespace

TEST_CASE("under ConstrainDevices the GPU comes from Slurm's node-wide ids, not from the renumbered ones") {
  Site site;
  site.handles_name = GENERATE("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES");
  site.grant("1,3", "0,1");
  CHECK(summary(site.plan(0, 2)) == "0 0000:e1:00.0 4-7");
  CHECK(summary(site.plan(1, 2)) == "1 0000:f1:00.0 0-3");

  // --gpus-per-task=1: every task sees a device 0.
  const TaskPlan bound = site.plan(1, 2, {{"3"}, {"0"}});
  CHECK(summary(bound) == "0 0000:f1:00.0 0-3 hidden");
  CHECK(bound.environment.get(site.handles_name) == "0");
}

TEST_CASE("LOCAL_RANK is a device index under any GPU binding, or the step says why not") {
  Site site;
  site.grant("0,1,2,3", "0,1,2,3");
  CHECK(summary(site.plan(1, 2, {{"2", "3"}, {"0", "1"}})) ==
        "0 0000:f0:00.0 0-3 hidden");  // two for each task
  CHECK(summary(site.plan(3, 4, {{"2", "3"}, {"2", "3"}})) == "1 0000:f1:00.0 2-3 hidden");  // closest
  CHECK_THROWS_WITH(site.plan(2, 4, {{"0", "1"}, {"0", "1"}}), has("drop --gpu-bind"));
  CHECK(summary(site.plan(1, 2, {{"3"}, {"3"}})) == "0 0000:f1:00.0 4-7 hidden");  // two GPUs go to nobody
}

TEST_CASE("UUIDs are matched, and a GPU that cannot be identified is reported") {
  Site site;
  site.grant("0,1", "GPU-cc,GPU-zz");
  CHECK(summary(site.plan(0, 2)) == "0 0000:e0:00.0 0-1,4-5");  // the machine knows none, so the ids count

  for (const int gpu : {0, 1, 2, 3})
    site.node.machine.gpus[gpu].uuid = std::string(2, static_cast<char>('a' + gpu));
  CHECK(summary(site.plan(0, 2)) == "0 0000:f0:00.0 0-3");
  CHECK(summary(site.plan(1, 2)) == "1 4-7 unidentified");

  site.grant("0,1", "MIG-1111,MIG-2222");
  CHECK(summary(site.plan(0, 2)) == "0 0-3 unidentified");
  CHECK_THAT(site.plan(1, 2).warnings.at(0).text, has("'MIG-2222'"));
  CHECK_THAT(site.plan(1, 2).map_line, has("gpu=unknown"));

  site.grant("7", "0");
  CHECK(summary(site.plan(0, 1)) == "0 0-7 unidentified");
}

TEST_CASE("gpu_order=minor takes Slurm's ids for device files") {
  Site site;
  site.step.settings.gpu_order = GpuOrder::kMinor;
  for (const int gpu : {0, 1, 2, 3}) site.node.machine.gpus[gpu].minor = 3 - gpu;
  site.grant("0,2", "0,1");
  CHECK(summary(site.plan(0, 2)) == "0 0000:e1:00.0 4-7");
  CHECK(summary(site.plan(1, 2)) == "1 0000:f1:00.0 0-3");

  // Slurm binds GPUs to tasks in the order of their files, and the cores must follow.
  CHECK(summary(site.plan(0, 2, {{"0"}, {"0"}})) == "0 0000:f1:00.0 0-3 hidden");
  CHECK(summary(site.plan(1, 2, {{"2"}, {"0"}})) == "0 0000:e1:00.0 4-7 hidden");
  site.grant("0,1,2,3", "0,1,2,3");
  CHECK(summary(site.plan(0, 2, {{"0", "1"}, {"0", "1"}})) == "1 0000:f1:00.0 0-3 hidden");
  CHECK(summary(site.plan(3, 4, {{"2", "3"}, {"0", "1"}})) == "0 0000:e0:00.0 6-7 hidden");
}

TEST_CASE("a launcher keeps the node's cores, and its workers each get a share of the threads") {
  Site site;
  site.grant("0,1,2,3", "0,1,2,3");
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
