// Tests how the plugin binds ranks to cores and GPUs, and what it refuses or warns about.
#include <sys/inotify.h>
#include <unistd.h>

#include <array>

#include "spank/node/affinity.h"
#include "spank/node/discovery.h"
#include "tests/cluster/probe.h"
#include "tests/support/catch.h"

using namespace strain::test;
using namespace strain::spank;

namespace {

// Returns this host's topology, for tests that really bind. It skips the test if the first two cores are not
// available.
Machine real_machine() {
  Machine machine = read_machine();
  if (machine.cores.size() < 2) skip("needs two cores");
  if ((~own_cpu_limits().inherited & (machine.cores[0].cpus | machine.cores[1].cpus)).any())
    skip("needs the first two cores");
  return machine;
}

void skip_unless_plain_cores() {
  const Machine machine = real_machine();
  if (machine.cores[0].cpus != CpuSet(1) || machine.cores[1].cpus != CpuSet(2))
    skip("needs cores without SMT");
}

// A node that consists of this host's first two cores. It has two GPUs, and the topology puts GPU 0 next to
// core 1 and GPU 1 next to core 0.
struct CrossedNode {
  explicit CrossedNode(const std::string& task_plugin, bool plugin = true)
      : cluster(
            {.nodes = 1, .gpus = 2, .cpus = 2, .plugin = plugin, .slurm_conf = "TaskPlugin=" + task_plugin}) {
    if (plugin) cluster.set_plugstack("optional " + plugin_path() + " topology=" + topology);
  }

  ScratchDir files;
  std::string topology = write_topology(files, "pack:2 numa:1 core:1 pu:1", 1);
  Cluster cluster;
};

// Checks that the step does not run, and prints exactly one message.
void check_refused(const Cluster& cluster, const std::string& options, const std::string& message) {
  const Outcome outcome = cluster.run(words("srun " + options + " echo ran"));
  INFO(options << "\n" << outcome.err);
  CHECK(outcome.status == 1);
  CHECK(outcome.out.empty());
  CHECK(occurrences(outcome.err, "strain:") == 1);
  CHECK_THAT(outcome.err, has(message));
}

// Checks that the step runs, and prints exactly one warning.
ProbedStep check_warned(const Cluster& cluster, const std::string& options, const std::string& message) {
  ProbedStep step = probe(cluster, words("srun " + options));
  INFO(options << "\n" << step.outcome.err);
  CHECK(occurrences(step.outcome.err, "strain: warning") == 1);
  CHECK_THAT(step.outcome.err, has(message));
  return step;
}

// Two nodes that hwloc and Slurm both believe to have two sockets of four cores and two GPUs.
struct GpuNodes {
  GpuNodes() { cluster.set_plugstack("optional " + plugin_path() + " topology=" + topology); }

  ScratchDir files;
  std::string topology = write_topology(files, "pack:2 numa:1 core:4 pu:1", 2);
  Cluster cluster;
};

}  // namespace

TEST_CASE("a rank is bound to the core next to its GPU, unless the user chooses a binding") {
  skip_unless_plain_cores();
  const std::string task_plugin = GENERATE("task/none", "task/affinity");
  const CrossedNode node(task_plugin);
  const auto cpus = [&](const std::string& options) {
    return probe(node.cluster, words("srun -n2 --gres=gpu:2 " + options)).all("cpus");
  };
  const std::string default_cpus = cpus("");
  if (task_plugin == "task/affinity") CHECK(default_cpus == "0 1");
  CHECK(cpus("--deepspeed") == "1 0");
  CHECK(cpus("--deepspeed --cpu-bind=verbose") == "1 0");
  CHECK(cpus("--deepspeed --deepspeed-bind=none") == default_cpus);
  CHECK(cpus("--deepspeed --cpu-bind=map_cpu:0,0") == cpus("--cpu-bind=map_cpu:0,0"));
  CHECK(cpus("--deepspeed --cpu-bind none") == cpus("--cpu-bind=none"));
  CHECK(probe(node.cluster, words("srun -n1 -c2 --gres=gpu:2 --deepspeed")).all("cpus") == "0-1");

  // The masks that an outer step leaves in the environment must not be mistaken for the user's binding.
  const auto inner = probe_script(node.cluster, words("salloc -n2 --gres=gpu:2"),
                                  "srun -n1 --exact srun --overlap -n2 --gres=gpu:2 --deepspeed $PROBE");
  CHECK(inner.all("cpus") == "1 0");
}

TEST_CASE("strainctl exec binds as the plugin does") {
  skip_unless_plain_cores();
  const CrossedNode node(GENERATE("task/none", "task/affinity"), false);
  const auto step =
      probe(node.cluster,
            words("srun -n2 --gres=gpu:2") + Command{strainctl_path(), "exec", "--deepspeed-map", "--"},
            {{{"HWLOC_XMLFILE", node.topology}}});
  CHECK(step.all("cpus") == "1 0");
  CHECK(step.all("STRAIN_GPU") == "0000:e0:00.0 0000:f0:00.0");
  CHECK_THAT(step.outcome.err,
             has("rank=1 node=n1 host=host1 local_rank=1 gpu=0000:f0:00.0 cpus=0 numa=0 nic=mlx5_0"));
}

TEST_CASE("two jobs on a node stay disjoint, and prefer their own memory") {
  const Machine machine = real_machine();
  const std::string task_plugin = GENERATE("task/none", "task/affinity");
  const Cluster cluster({.nodes = 1, .gpus = 0, .cpus = 2, .slurm_conf = "TaskPlugin=" + task_plugin});
  for (const std::string& launch_method : {std::string("--deepspeed"), strainctl_path() + " exec"}) {
    const Probe program;
    const std::string job = "srun -n1 " + launch_method + " " + program.shell_line(2);
    cluster.run_ok({"sh", "-c", twice_at_once(job)});
    const auto tasks = program.tasks();
    REQUIRE(tasks.size() == 2);
    CHECK_FALSE(intersects(*parse_cpu_list(tasks[0]["cpus"]), *parse_cpu_list(tasks[1]["cpus"])));
    CHECK(tasks[0]["OMP_NUM_THREADS"] == "1");
    if (tasks[0]["memory"] != "unset")
      CHECK(tasks[0]["memory"] == "prefer:" + std::to_string(machine.cores[0].numa));
  }
}

TEST_CASE("the nodes of a pinned cluster train on different cores") {
  real_machine();
  const Cluster cluster({.gpus = 0, .pinned = true});
  const auto step = probe(cluster, words("srun -N2 --exclusive --deepspeed"));
  CHECK(step.all("cpus") == probe(cluster, words("srun -N2 --exclusive")).all("cpus"));
  CHECK_FALSE(
      intersects(*parse_cpu_list(step.tasks.at(0)["cpus"]), *parse_cpu_list(step.tasks.at(1)["cpus"])));
}

TEST_CASE("the map and the variables follow the GPUs that Slurm granted") {
  const GpuNodes site;
  const auto whole = probe(site.cluster, words("srun -N1 -n4 -c2 --gres=gpu:4 --deepspeed-map"));
  CHECK(whole.all("STRAIN_GPU") == "0000:e0:00.0 0000:e1:00.0 0000:f0:00.0 0000:f1:00.0");
  CHECK(whole.all("OMP_NUM_THREADS") == "2 2 2 2");
  CHECK(whole.tasks.at(0)["CUDA_VISIBLE_DEVICES"] == "0,1,2,3");
  CHECK(whole.tasks.at(0)["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID");
  CHECK(occurrences(whole.outcome.err, "strain: ") == 4);
  CHECK_THAT(whole.outcome.err,
             has("rank=1 node=n1 host=host1 local_rank=1 gpu=0000:e1:00.0 cpus=6-7 numa=1 nic=mlx5_1"));

  // A second step finds the first two GPUs taken.
  const Probe program;
  const std::string step = "srun -n2 --exact --gres=gpu:2 --deepspeed " + program.shell_line(4);
  site.cluster.run_ok(words("salloc -N1 -n4 --gres=gpu:4 sh -c") + Command{twice_at_once(step)});
  const ProbedStep shared{.tasks = program.tasks()};
  CHECK(shared.all("LOCAL_RANK") == "0 1 0 1");
  CHECK(shared.all("STRAIN_GPU") == whole.all("STRAIN_GPU"));

  const auto own = probe(site.cluster, words("srun -N1 -n2 -c4 --deepspeed"), {{{"OMP_NUM_THREADS", "3"}}});
  CHECK(own.all("OMP_NUM_THREADS") == "3 3");
  CHECK(own.all("STRAIN_GPU") == "unset unset");
}

TEST_CASE("an impossible request is refused with one message, whether the plugin is optional or required") {
  const Cluster cluster;
  for (const std::string need : {"optional", "required"}) {
    cluster.set_plugstack(need + " " + plugin_path());
    check_refused(cluster, "-N2 --ntasks-per-node=3 --gres=gpu:2 --deepspeed",
                  "3 tasks but 2 GPUs, and ranks cannot share one; use --ntasks-per-node=2");
    check_refused(cluster, "-N2 --deepspeed=/absent/ds.json", "'/absent/ds.json': No such file");
    check_refused(cluster, "-N2 --deepspeed=/tmp", "Is a directory");
    check_refused(cluster, "-N2 --deepspeed ds.json", "write '--deepspeed=ds.json'");
    check_refused(cluster, "-N2 --deepspeed-bind=socket", "one of auto, core, numa, none");
  }
  const Outcome typo = cluster.run(words("sbatch --deepspeed --deepspeed-zero=4 --wrap true"));
  CHECK(typo.status == 1);
  CHECK_THAT(typo.err, has("one of 0, 1, 2, 3"));

  const ScratchDir files;
  const Outcome batch = cluster.run_batch({"sbatch", "--output=" + files / "log", "-N1", "-n3",
                                           "--gres=gpu:2", "--deepspeed", "--wrap", "srun true"});
  CHECK(batch.status == 1);
  CHECK_THAT(contents(files / "log"), has("3 tasks but 2 GPUs"));
  CHECK_FALSE(cluster.any_node_drained());
}

TEST_CASE("a wasteful request gets one warning, with the flags that fix it") {
  const GpuNodes site;
  const Cluster& cluster = site.cluster;
  check_warned(cluster, "-N2 --ntasks-per-node=1 -c8 --gres=gpu:4 --deepspeed",
               "3 may stay idle; use --ntasks-per-node=4");
  const auto one_core = probe_script(cluster, words("salloc -N2 --exclusive"),
                                     "srun --ntasks-per-node=2 -c1 --deepspeed $PROBE");
  CHECK(occurrences(one_core.outcome.err, "give srun --cpus-per-task=4") == 1);
  // HWLOC_SYNTHETIC imitates a cgroup that confines the step to two cores.
  const auto by_exec =
      probe_script(cluster, words("salloc -N1 --exclusive"),
                   "HWLOC_SYNTHETIC='core:2 pu:1' srun -n2 -c1 " + strainctl_path() + " exec $PROBE");
  CHECK(occurrences(by_exec.outcome.err, "give srun --cpus-per-task=4") == 1);

  const std::string four = "-N1 -n4 -c2 --deepspeed ";
  const auto hidden =
      check_warned(cluster, four + "--gpus-per-task=1", "use --gpus-per-node=4 --ntasks-per-node=4");
  CHECK(hidden.all("CUDA_VISIBLE_DEVICES") == "0 1 2 3");
  CHECK(hidden.all("LOCAL_RANK") == "0 0 0 0");
  const auto mapped = check_warned(cluster, four + "--gres=gpu:4 --gpu-bind=map_gpu:3,2,1,0 --deepspeed-map",
                                   "hides each rank's peers");
  CHECK_THAT(mapped.outcome.err, has("local_rank=0 gpu=0000:f1:00.0 cpus=0-1"));
  const auto unbound = probe(cluster, words("srun " + four + "--gpus-per-task=1 --gpu-bind=none"));
  CHECK(unbound.all("LOCAL_RANK") == "0 1 2 3");
  CHECK(unbound.tasks.at(3)["CUDA_VISIBLE_DEVICES"] == "0,1,2,3");

  const Outcome in_container = cluster.run_ok({"srun", "--deepspeed=/in/the/image.json", "sh", "-c",
                                               "true apptainer; echo $STRAIN_DEEPSPEED_CONFIG"});
  CHECK(in_container.out == "/in/the/image.json\n");
  CHECK_THAT(in_container.err, has("unless the container has it"));
  CHECK_THAT(cluster.run_ok(words("salloc --deepspeed=later.json true")).err,
             has("unless the job creates it"));

  cluster.set_plugstack("optional " + plugin_path() +
                        " topology=" + write_topology(site.files, "pack:2 numa:1 core:4 pu:1", 0));
  CHECK(check_warned(cluster, four + "--gres=gpu:4", "cannot identify GPU '0'").tasks.at(0)["STRAIN_GPU"] ==
        "unset");
}

TEST_CASE("the topology is read once on a node, however many tasks it has, and never without the option") {
  const GpuNodes site;
  const int watch = inotify_init1(IN_NONBLOCK);
  // Closes are watched too, since the kernel merges equal events that follow one another.
  REQUIRE(inotify_add_watch(watch, site.topology.c_str(), IN_OPEN | IN_CLOSE) >= 0);
  const auto accesses = [&](const std::string& options) {
    site.cluster.run_ok(words("srun -N1 " + options + " true"));
    std::array<char, 4096> events{};
    return std::max<ssize_t>(0, read(watch, events.data(), events.size()));
  };
  const auto for_one_task = accesses("-n1 --deepspeed");
  CHECK(for_one_task > 0);
  CHECK(accesses("-n8 --deepspeed") == for_one_task);
  CHECK(accesses("-n8") == 0);
  close(watch);
}
