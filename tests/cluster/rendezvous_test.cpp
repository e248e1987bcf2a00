// Tests the rank variables and the rendezvous address and port that the tasks get.
#include <fstream>
#include <set>

#include "tests/cluster/script.h"
#include "tests/support/catch.h"

using namespace strain::test;

namespace {

// Checks every rank variable against `nodes`, which has each rank's node as a digit: "1122".
void check_layout(const ProbedStep& step, const std::string& nodes) {
  INFO("layout " << nodes << "\n" << step.outcome.err);
  REQUIRE(step.tasks.size() == nodes.size());
  std::string in_order;
  for (const char node : nodes) {
    if (in_order.find(node) == std::string::npos) in_order += node;
  }
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    const Task& task = step.tasks[rank];
    const std::string node(1, nodes[rank]);
    CHECK(task["SLURMD_NODENAME"] == "n" + node);
    CHECK(task["RANK"] == std::to_string(rank));
    CHECK(task["WORLD_SIZE"] == std::to_string(nodes.size()));
    CHECK(task["LOCAL_RANK"] == std::to_string(occurrences(nodes.substr(0, rank), node)));
    for (const char* name : {"LOCAL_WORLD_SIZE", "LOCAL_SIZE"})
      CHECK(task[name] == std::to_string(occurrences(nodes, node)));
    for (const char* name : {"NODE_RANK", "GROUP_RANK", "CROSS_RANK"})
      CHECK(task[name] == std::to_string(in_order.find(node)));
    for (const char* name : {"GROUP_WORLD_SIZE", "CROSS_SIZE"})
      CHECK(task[name] == std::to_string(in_order.size()));
    // The name "n1" resolves nowhere on this cluster.
    CHECK(task["MASTER_ADDR"] == "10.77.0." + nodes.substr(0, 1));
    CHECK(task["MASTER_PORT"] == step.tasks[0]["MASTER_PORT"]);
    CHECK(std::stoi(task["MASTER_PORT"]) < 32768);
    CHECK(std::stoi(task["OMP_NUM_THREADS"]) >= 1);
  }
}

// `srun` goes before the step's options, and `exec` goes before its program.
void check_every_layout(const Cluster& cluster, const std::string& srun, const std::string& exec) {
  const auto in_job = [&](const std::string& options) {
    return probe_script(cluster, words("salloc -N3 --exclusive"),
                        srun + " " + options + " " + exec + " $PROBE");
  };
  check_layout(in_job("-N2 -n4 -m block --ntasks-per-node=2"), "1122");
  check_layout(in_job("-N3 -n5 -m cyclic"), "12312");
  check_layout(in_job("-N2 -n6 -m plane=2"), "112211");
  check_layout(in_job("-n4 -m arbitrary -w n3,n1,n3,n2"), "3132");
  check_layout(in_job("-N2 -n3 -w n2,n3 -m block"), "223");
  check_layout(in_job("-N1 -n2 --relative=2"), "33");
  check_layout(in_job("-N2 -n2 --export=NONE"), "12");
  check_layout(in_job("-N2 -n2 --preserve-env"), "12");
  check_layout(in_job("--mpi=none -N1 -n2 -w n3 " + exec + " $PROBE : -N2 -n2 -w n1,n2"), "3312");
}

// Gives each node's host an interface ib0 at 10.88.0.I, which is "nI-ib" in the hosts file.
void add_second_network(const Cluster& cluster) {
  for (const int node : {1, 2}) {
    const std::string address = "10.88.0." + std::to_string(node);
    cluster.run_on(node, {"sh", "-ec",
                          "ip link add ib0 type veth peer name spare; ip link set ib0 up; ip address add " +
                              address + "/24 dev ib0"});
    std::ofstream(cluster.folder() / "hosts", std::ios::app) << address << " n" << node << "-ib\n";
  }
}

}  // namespace

TEST_CASE("the variables are right in every layout") {
  check_every_layout(Cluster({.nodes = 3}), "srun --deepspeed", "");
}

TEST_CASE("strainctl exec sets the same variables in every layout, with no plugin") {
  check_every_layout(Cluster({.nodes = 3, .plugin = false}), "srun", strainctl_path() + " exec --");
}

TEST_CASE("a heterogeneous job is one world, and so is any part of it") {
  const Cluster cluster({.nodes = 3, .slurm_conf = "SchedulerParameters=bf_interval=1,sched_interval=1"});
  const Command job = words("salloc -N1 -n2 -w n3 : -N1 -n1 -w n2 : -N1 -n1 -w n1");
  check_layout(probe_script(cluster, job, "srun --deepspeed --mpi=none --het-group=0-2 $PROBE"), "3321");
  check_layout(probe_script(cluster, job, "srun --deepspeed --mpi=none --het-group=1,2 $PROBE"), "21");
  check_layout(probe_script(cluster, job, "srun --deepspeed --het-group=2 $PROBE"), "1");

  const Command last_fails{"sh", "-c", "[ $RANK = 3 ] && exit 7; sleep 600"};
  const Outcome failure = cluster.run(job + words("srun --deepspeed --mpi=none --het-group=0-2") + last_fails,
                                      {.deadline = std::chrono::seconds(60)});
  CHECK(failure.status != 0);
  CHECK_THAT(failure.err, has("first failure: rank 3 on node n1"));
}

TEST_CASE("srun's steps inherit the option from sbatch and salloc, and the batch script is unaffected") {
  const Cluster cluster;
  const ScratchDir files;
  const std::string config = files.write("a b'$(c).json", "{}");
  check_layout(probe_script(cluster, words("salloc -N2 --deepspeed"), "srun $PROBE"), "12");
  const auto step = probe_script(
      cluster, {"sbatch", "-N1", "--deepspeed=" + config, "--deepspeed-zero=3", "--deepspeed-offload=cpu"},
      "srun $PROBE; srun --deepspeed --deepspeed-zero=1 $PROBE; srun --deepspeed=off $PROBE; test -z "
      "\"$RANK\"");
  CHECK(step.all("RANK") == "0 0 unset");
  CHECK(step.all("PMIX_RANK") == (slurm_has_pmix() ? "0 0 unset" : "unset unset unset"));
  CHECK(step.all("STRAIN_DEEPSPEED_CONFIG") == config + " " + config + " unset");
  CHECK(step.all("STRAIN_ZERO_STAGE") == "3 1 unset");
  CHECK(step.all("STRAIN_OFFLOAD") == "cpu cpu unset");
}

TEST_CASE("a relative configuration reaches the task as an absolute path") {
  const Cluster cluster({.nodes = 1});
  const ScratchDir files;
  const std::string config = files.write("run/ds.json", "{}");
  const auto from_root = [&](const std::string& options) {
    return probe(cluster, Command{"env", "--chdir", files.path()} + words("srun " + options))
        .all("STRAIN_DEEPSPEED_CONFIG");
  };
  CHECK(from_root("--deepspeed=run/ds.json") == config);
  CHECK(from_root("-D " + files / "run" + " --deepspeed=ds.json") == config);
}

TEST_CASE("stale values from a shell or an outer step do not leak in") {
  const Cluster cluster;
  RunOptions stale;
  const Command dropped = words(
      "STRAIN_GPU STRAIN_ZERO_STAGE STRAIN_OFFLOAD STRAIN_DEEPSPEED_CONFIG APPTAINERENV_STRAIN_GPU "
      "OMPI_COMM_WORLD_LOCAL_RANK TORCHELASTIC_USE_AGENT_STORE");
  for (const auto& name : dropped + words("RANK WORLD_SIZE LOCAL_RANK NODE_RANK MASTER_ADDR MASTER_PORT"))
    stale.environment[name] = "40000";
  const auto step = probe(cluster, words("srun -N2 --deepspeed"), stale);
  check_layout(step, "12");
  for (const auto& name : dropped) CHECK(step.all(name) == "unset unset");

  const auto inner = probe_script(cluster, words("salloc -N2 --exclusive"),
                                  "srun -N1 -n1 -w n1 --deepspeed --deepspeed-iface=eth0 --deepspeed-zero=3 "
                                  "srun --overlap -N1 -n2 --ntasks-per-node=2 -w n2 --deepspeed $PROBE");
  check_layout(inner, "22");
  CHECK(inner.all("OMP_NUM_THREADS") ==
        probe(cluster, words("srun -N1 -n2 --exclusive --deepspeed")).all("OMP_NUM_THREADS"));
  CHECK(inner.all("GLOO_SOCKET_IFNAME") == "unset unset");
  CHECK(inner.all("STRAIN_ZERO_STAGE") == "unset unset");
}

TEST_CASE("a step's tasks share a secret that no other step has, and that other users cannot see") {
  const Cluster cluster;
  const ScratchDir home;
  const RunOptions with_home{.environment = {{"HOME", home.path()}}};
  // Fails if the secret is in a command line, in what the controller tells, or in a file that others can
  // read.
  const std::string checks_for_leak = R"sh(
      seen=$({ cat /proc/[0-9]*/cmdline; scontrol --details show job; scontrol show step
               find "$HOME" -type f -perm /077 -exec cat {} +; } 2>/dev/null | tr -d '\0')
      [[ $seen != *"$STRAIN_SECRET"* ]] && exec "$@")sh";
  std::set<std::string> secrets;
  for (const std::string& launch_method : {with_plugin(), with_plugin(), with_exec(), with_exec()}) {
    const auto step = probe(
        cluster, words("srun -N2 -n4 " + launch_method) + Command{"bash", "-c", checks_for_leak, "bash"},
        with_home);
    const std::string secret = step.tasks.at(0)["STRAIN_SECRET"];
    CHECK(secret.size() == 32);
    CHECK(occurrences(step.all("STRAIN_SECRET"), secret) == 4);
    secrets.insert(secret);
  }
  CHECK(secrets.size() == 4);

  const RunOptions without_home{.environment = {{"HOME", "/dev/null"}}};
  CHECK_THAT(probe(cluster, words("srun -N2 " + with_exec()), without_home).outcome.err,
             has("the nodes share no secret"));
  CHECK(probe(cluster, words("env STRAIN_SECRET=mine srun -N2 " + with_exec()), without_home)
            .all("STRAIN_SECRET") == "mine mine");
}

TEST_CASE("concurrent jobs, array tasks and steps on one node get different ports") {
  const bool reserved = GENERATE(true, false);
  const Cluster cluster({.nodes = 1, .slurm_conf = reserved ? "" : "MpiParams="});
  const Probe program;
  const std::string step = "srun --overlap --deepspeed " + program.shell_line(6);
  REQUIRE(cluster.run_batch({"sbatch", "--output=/dev/null", "--array=1-3", "--wrap", twice_at_once(step)})
              .status == 0);
  std::set<int> ports;
  for (const Task& task : program.tasks()) {
    check_layout({.tasks = {task}}, "1");
    ports.insert(std::stoi(task["MASTER_PORT"]));
    if (reserved) CHECK(task["SLURM_STEP_RESV_PORTS"].starts_with(task["MASTER_PORT"]));
  }
  CHECK(ports.size() == 6);
}

TEST_CASE("the user's port wins over the site's range, and a busy one is reported") {
  const Cluster cluster;
  cluster.set_plugstack("optional " + plugin_path() + " ports=15000-15000");
  CHECK(probe(cluster, words("srun -N2 --deepspeed")).all("MASTER_PORT") == "15000 15000");
  CHECK(probe(cluster, words("srun -N2 --deepspeed --deepspeed-port 12345")).all("MASTER_PORT") ==
        "12345 12345");
  // n1's slurmd listens there.
  CHECK_THAT(probe(cluster, words("srun -N2 --deepspeed-port=26801")).outcome.err,
             has("MASTER_PORT 26801 is in use"));
}

TEST_CASE("the network is chosen on each node, and MASTER_ADDR follows it where that can be known") {
  skip_unless_root();
  const Cluster cluster;
  add_second_network(cluster);
  const auto network = [&](const Command& launcher, const RunOptions& options = {}) {
    const Task last = probe(cluster, launcher, options).tasks.at(1);
    return last["NCCL_SOCKET_IFNAME"] + " " + last["GLOO_SOCKET_IFNAME"] + " " + last["MASTER_ADDR"];
  };
  const Command srun = words("srun -N2 --deepspeed");
  CHECK(network(srun) == "unset unset 10.77.0.1");
  for (const std::string choice : {"--deepspeed-iface=ib0", "--deepspeed-iface=10.88.0.0/16"}) {
    CHECK(network(srun + Command{choice}) == "ib0 ib0 10.77.0.1");
    const Command on_first_node{source_dir() / "tests/cluster/cluster.sh", "on", cluster.folder(), "host1"};
    CHECK(network(on_first_node + srun + Command{choice}) == "ib0 ib0 10.88.0.1");
  }
  CHECK(network(srun + words("--deepspeed-iface=ib0"), {{{"NCCL_SOCKET_IFNAME", "^lo"}}}) ==
        "^lo ib0 10.77.0.1");

  for (const std::string site : {"ib0", "10.88.0.0/24"}) {
    cluster.set_plugstack("optional " + plugin_path() + " suffix=-ib iface=" + site);
    CHECK(network(srun) == "ib0 ib0 10.88.0.1");
  }
  CHECK(network(srun + words("--deepspeed-iface=eth0")) == "eth0 eth0 10.77.0.1");

  const Outcome absent = cluster.run(srun + words("--deepspeed-iface=ib7 true"));
  CHECK(absent.status == 1);
  CHECK(occurrences(absent.err, "no interface matches 'ib7'") == 1);
  CHECK_THAT(absent.err, has("ib0 10.88.0."));
}

TEST_CASE("calls to the controller do not grow with the node count") {
  const Cluster cluster({.nodes = 6});
  const auto calls = [&](const std::string& options) {
    cluster.run_ok(words("sdiag --reset"));
    cluster.run_ok(words("srun " + options + " sleep 1"));
    // Only queries are counted, since those are what a plugin adds. Slurm's own traffic, such as
    // registrations and completions, does grow with the nodes.
    return std::stoi(
        cluster
            .run_ok(
                {"sh", "-c",
                 R"(sdiag | sed -n 's/.*REQUEST_.*\(INFO\|LAYOUT\).* count:\([0-9]*\).*/\2/p' | awk '{ n += $1 } END { print n }')"})
            .out);
  };
  const std::string mpi = slurm_has_pmix() ? " --mpi=pmix" : " --mpi=none";
  CHECK(calls("-N2 --deepspeed") - calls("-N2" + mpi) == 3);
  CHECK(calls("-N6 --deepspeed") - calls("-N6" + mpi) == 3);
  // With strainctl exec, the calls grow with the number of nodes but not with the number of tasks.
  const std::string exec = " " + strainctl_path() + " exec";
  CHECK(calls("-N2 -n8" + exec) == calls("-N2 -n2" + exec));
}
