// Tests which GPU each task gets. The files in recorded/ hold the environments that Slurm gave its tasks in
// the emulated node. tests/machine/record.sh makes them.
#include <random>

#include "spank/node/discovery.h"
#include "spank/step/task.h"
#include "tests/machine/tasks.h"

using namespace strain::spank;
using namespace strain::test;

namespace {

const Words kAddresses{"0000:41:00.0", "0000:42:00.0", "0000:c1:00.0", "0000:c2:00.0"};

Machine emulated_node() {
  Machine machine = read_machine(write_topology(ScratchDir(), "pack:2 numa:1 core:4 pu:2", 2));
  for (size_t i = 0; i < kAddresses.size(); ++i) {
    machine.gpus.at(i).address = kAddresses[i];
    machine.gpus[i].file = "/dev/nvidia" + std::to_string(i ^ 2);
  }
  return machine;
}

// Returns the recorded tasks of one step, after the plugin has planned them.
std::vector<Task> planned(const Machine& machine, std::vector<Task> tasks) {
  Node node{.machine = machine, .gpus = {.granted = std::stoi(tasks.at(0)["SLURM_GPUS_ON_NODE"])}};
  for (const Task& task : tasks) {
    node.gpus.views.push_back(gpu_view(machine, GpuList::from(Environment(task.values)), node.gpus.granted,
                                       split(task["opens"], ",")));
    CHECK(join(node.gpus.views.back(), ",") == task["sees"]);
  }
  for (Task& task : tasks) {
    task.values.insert({{"SLURM_LOCALID", task["SLURM_PROCID"]},
                        {"SLURM_NODEID", "0"},
                        {"SLURM_STEP_NUM_NODES", "1"},
                        {"SLURM_STEP_NUM_TASKS", std::to_string(tasks.size())}});
    const CpuSet masks = parse_cpu_masks(task["SLURM_CPU_BIND_LIST"]);
    const CpuLimits limits{
        .inherited = parse_cpu_list(task["cpus"]).value(), .cgroup = masks, .slurm_masks = masks};
    const TaskPlan plan = plan_task({}, node, limits, Environment(task.values));
    task.values = plan.environment.variables();
    task.values["cpus"] = cpu_list(plan.placement.cpus);
    task.values["memory"] = "prefer:" + join(plan.placement.numa, ",");
  }
  return tasks;
}

// Returns whether each task can have its own GPU, by trying every order of the GPUs.
bool can_be_matched(const std::vector<GpuView>& views) {
  Words order = kAddresses;
  do {
    size_t task = 0;
    while (task < views.size() && std::ranges::count(views[task], order[task]) > 0) ++task;
    if (task == views.size()) return true;
  } while (std::ranges::next_permutation(order).found);
  return false;
}

}  // namespace

TEST_CASE("in every recorded Slurm step, each rank gets its own GPU and the cores next to it") {
  const Machine machine = emulated_node();
  int steps = 0;
  for (const auto& file : std::filesystem::directory_iterator(source_dir() / "tests/unit/spank/recorded")) {
    const std::string text = contents(file);
    for (size_t start = text.find("\nsrun "); start != std::string::npos; ++steps) {
      const size_t end = text.find("\nsrun ", start + 1);
      const std::string step = text.substr(start, end - start);
      CAPTURE(file.path().filename().string(), step);
      const std::vector<Task> tasks = parse_tasks(step);
      std::vector<GpuView> real_views;
      real_views.reserve(tasks.size());
      for (const Task& task : tasks) real_views.push_back(split(task["sees"], ","));
      if (can_be_matched(real_views)) {
        check_placement(planned(machine, tasks));
      } else {
        // Slurm 22.05 binds two tasks to one GPU for single:1 if it assigns the tasks to the sockets
        // round-robin.
        CHECK_THROWS_WITH(planned(machine, tasks), has("ranks cannot share a GPU"));
      }
      start = end;
    }
  }
  CHECK(steps >= 15);
}

TEST_CASE("tasks are refused only if no assignment gives each a GPU of its own") {
  const Machine machine = emulated_node();
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    NodeGpus gpus{.granted = 4, .views = std::vector<GpuView>(2 + random() % 3)};
    for (GpuView& view : gpus.views)
      std::ranges::sample(kAddresses, std::back_inserter(view), 1 + static_cast<int>(random() % 3), random);
    CAPTURE(gpus.views);
    if (!can_be_matched(gpus.views)) {
      ++refused;
      REQUIRE_THROWS_WITH(choose_gpu(machine, gpus, 0), has("drop --gpu-bind"));
      continue;
    }
    std::set<std::string> taken;
    for (int task = 0; task < std::ssize(gpus.views); ++task) {
      const GpuChoice choice = choose_gpu(machine, gpus, task);
      REQUIRE(gpus.views[task].at(choice.device) == kAddresses.at(choice.gpu.value()));
      REQUIRE(choice.place_by.at(task) == choice.gpu);
      REQUIRE(taken.insert(choice.name).second);
    }
  }
  CHECK(refused > 100);
}

TEST_CASE("a task whose neighbours did not answer still takes a GPU that it sees") {
  const NodeGpus alone{
      .granted = 4, .views = std::vector<GpuView>(4, {kAddresses[2]}), .peers_missing = true};
  const GpuChoice choice = choose_gpu(emulated_node(), alone, 3);
  CHECK(choice.device == 0);
  CHECK(choice.gpu == 2);
  CHECK(choice.place_by.empty());
}

// Slurm lists UUIDs only with its vendor's library, so these values follow its source and are not recorded.
TEST_CASE("a UUID identifies its GPU, and a MIG slice stays unidentified") {
  Machine machine = emulated_node();
  const GpuList list{.ids = {"0", "3"}, .handles = {"GPU-a", "GPU-d"}};
  CHECK(gpu_view(machine, list, 2, {}) ==
        GpuView{kAddresses[0], kAddresses[3]});  // by id: the driver knows no UUID
  for (const int gpu : {0, 1, 2, 3}) machine.gpus[gpu].uuid = std::string(1, "dcbz"[gpu]);
  CHECK(gpu_view(machine, list, 2, {}) == GpuView{"GPU-a", kAddresses[0]});

  const GpuView slices =
      gpu_view(machine, {.ids = {"0", "1"}, .handles = {"MIG-1", "MIG-2"}}, 2, {kAddresses[0]});
  const GpuChoice choice = choose_gpu(machine, {.granted = 2, .views = {slices, slices}}, 1);
  CHECK(choice.device == 1);
  CHECK(choice.name == "MIG-2");
  CHECK_FALSE(choice.gpu.has_value());
}
