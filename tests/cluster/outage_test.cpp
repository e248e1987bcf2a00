// Tests steps when the controller is down, a node lacks the plugin, or a firewall blocks the reports.
#include "tests/cluster/script.h"
#include "tests/support/catch.h"

using namespace strain::test;

namespace {

// Rank 1 fails when told to. Rank 0 ignores SIGTERM.
constexpr const char* kFailsOnRequest = R"sh(
    trap '' TERM
    echo $$ >pid$RANK; touch ready$RANK
    until [ $RANK = 1 -a -e go ]; do sleep 0.1; done
    exit 7)sh";

constexpr const char* kRankOneFailure = "rank 1 on node n2 (host host2) exited with status 7";

// Drops everything that the node sends to the login host, except traffic to Slurm's ports and replies from
// slurmd. The rules exist only in the node's network namespace.
void add_firewall(const Cluster& cluster, int node) {
  for (const std::string allowed : {"dport 26800", "sport 26801-26802", "dport 61000-61099"})
    cluster.run_on(node,
                   words("ip rule add priority 10 to 10.77.0.254 ipproto 6 " + allowed + " table main"));
  cluster.run_on(node, words("ip rule add priority 20 to 10.77.0.254 iif lo ipproto 17 blackhole"));
  cluster.run_on(node,
                 words("ip rule add priority 20 to 10.77.0.254 iif lo ipproto 6 dport 1-65534 blackhole"));
}

}  // namespace

TEST_CASE("a failed step's tasks are ended while the controller is down") {
  const Cluster cluster({.slurm_conf = "KillWait=300"});
  cluster.set_plugstack("optional " + plugin_path() + " grace=0");
  const std::string controller = words(contents(cluster.folder() / "spool/controller.pid")).at(0);
  const std::string start = "controller=" + controller + "; start ";
  for (const std::string& launch_method : {with_plugin(), with_exec()}) {
    const Outcome outcome = run_script(cluster, kFailsOnRequest, start + launch_method + R"sh(
        await ready0 ready1; sleep 1
        kill -STOP $controller; touch go
        for _ in $(seq 300); do kill -0 $(cat pid0) || { echo ended; break; }; sleep 0.1; done
        kill -CONT $controller; finish)sh");
    CHECK(outcome.out == "ended\n");
    CHECK_THAT(outcome.err, has(std::string("the step failed: ") + kRankOneFailure));
  }
}

TEST_CASE("reports pass a firewall that opens only SrunPortRange") {
  skip_unless_root();
  const Cluster cluster({.slurm_conf = "KillWait=300\nSrunPortRange=61000-61099"});
  cluster.set_plugstack("optional " + plugin_path() + " grace=0");
  for (const int node : {1, 2}) add_firewall(cluster, node);
  CHECK_THROWS_WITH(cluster.run_on(2, {"bash", "-c", ": </dev/tcp/10.77.0.254/40000"}),
                    has("Invalid argument"));

  const Outcome failed =
      run_script(cluster, kFailsOnRequest, "start --deepspeed; await ready0; touch go; finish");
  CHECK_THAT(failed.err, has(std::string("first failure: ") + kRankOneFailure));
  CHECK(occurrences(cluster.run_ok(words("srun -N2 --gres=gpu:2 --deepspeed true")).err, "may stay idle") ==
        1);
}

TEST_CASE("a node whose reports are dropped leaves a healthy step alone, and still ends a failed one") {
  skip_unless_root();
  const Cluster cluster({.slurm_conf = "KillWait=300"});
  // Node 2's slurmd is suspended until rank 0 has written down which port to block.
  const std::string writes_address = "echo $STRAIN_REPORTS >reports; touch told\n";
  const std::string start = "cluster=" + (source_dir() / "tests/cluster/cluster.sh").string() + R"sh(
      state=${SLURM_CONF%/*}; slurmd=$(cat $state/spool/n2.pid)
      kill -STOP $slurmd; start --deepspeed; await told; read -r _ port _ <reports
      $cluster on $state host2 ip rule add ipproto 6 dport $port blackhole; kill -CONT $slurmd)sh";

  const Outcome healthy =
      run_script(cluster, writes_address + "sleep $((RANK == 0 ? 8 : 0)); echo finished", start + "; finish");
  CHECK(healthy.status == 0);
  CHECK(healthy.out == "finished\nfinished\n");
  CHECK_THAT(healthy.err, has("warning: the plugin did not answer on n2;"));

  const Outcome failed =
      run_script(cluster, writes_address + kFailsOnRequest, start + "; await ready0; touch go; finish");
  CHECK(failed.status != 0);
  CHECK_THAT(failed.err, has(kRankOneFailure) && !has("first failure"));
  CHECK_FALSE(cluster.any_node_drained());
}

TEST_CASE("srun does not wait for a node that is cut off once the step has failed", "[full]") {
  skip_unless_root();
  const Cluster cluster;
  cluster.set_plugstack("optional " + plugin_path() + " grace=0");
  const Outcome outcome = run_script(cluster, R"sh(
      [ $RANK = 0 ] || { sleep 1; ip link set eth0 down; touch cut; sleep 600; }
      until [ -e cut ]; do sleep 0.1; done; exit 7)sh",
                                     "start --deepspeed; finish");
  CHECK_THAT(last_line(outcome.err), has("the step failed: rank 0 on node n1"));
}

TEST_CASE("a node without the plugin runs nothing, and the step fails with its name") {
  skip_unless_root();
  const Cluster cluster({.slurm_conf = "KillWait=300"});
  cluster.set_plugstack("optional " + plugin_path() + " grace=0");
  cluster.run_on(2, {"mount", "--bind", "/dev/null", plugin_path()});
  const Outcome step =
      run_script(cluster, "trap '' TERM; echo $SLURMD_NODENAME; sleep 600", "start --deepspeed; finish");
  CHECK(step.status != 0);
  CHECK_THAT(step.out, !has("n2"));
  CHECK_THAT(step.err, has("spank_strain.so is missing or stale on this node"));
  CHECK_THAT(last_line(step.err), has("the plugin did not answer on n2;"));

  const Outcome alone = cluster.run(words("srun -w n2 -n2 --deepspeed echo ran"));
  CHECK((alone.status != 0 && alone.out.empty()));

  const ScratchDir files;
  const std::string programs = files.write("programs", "* printenv WORLD_SIZE\n");
  CHECK_THAT(cluster.run({"srun", "-N2", "-n2", "--deepspeed", "--multi-prog", programs}).out,
             has("2\n") && has("missing or stale"));

  // Here srun itself runs where the plugin is missing.
  CHECK(cluster
            .run_batch({"sbatch", "-wn2", "--deepspeed", "-o", files / "log", "--wrap",
                        "srun touch " + files / "ran"})
            .status != 0);
  CHECK_THAT(contents(files / "log"), has("spank_strain.so is missing or stale where srun runs"));
  CHECK_FALSE(std::filesystem::exists(files / "ran"));
  CHECK_FALSE(cluster.any_node_drained());
}

TEST_CASE("srun --async is refused") {
  const Outcome outcome = Cluster().run(words("salloc srun --deepspeed --async echo ran"));
  CHECK((outcome.status != 0 && outcome.out.empty()));
  // Slurm has had the option since 26.05.
  CHECK_THAT(outcome.err,
             has("--deepspeed cannot work with --async") || has("unrecognized option '--async'"));
}

TEST_CASE("with proctrack/pgid a step ends cleanly, even if its monitor is suspended") {
  const Cluster cluster({.slurm_conf = "ProctrackType=proctrack/pgid\nUnkillableStepTimeout=20"});
  CHECK(run_script(cluster, "true", "start --deepspeed; finish").status == 0);
  CHECK(
      run_script(cluster, "sleep 0.5; pkill -STOP --pgroup 0 -x strain-monitor", "start --deepspeed; finish")
          .status == 0);
  CHECK_FALSE(cluster.any_node_drained());
}

TEST_CASE("a report without the step's token is rejected, and the step continues") {
  const Cluster cluster;
  cluster.set_plugstack("optional " + plugin_path() + " grace=0");
  // The tasks' own token may explain a failure, but not report one.
  const std::string task = R"sh(
      read -r host port token <<<"$STRAIN_REPORTS"
      if [ $RANK = 1 ]; then
        for given in '' 0123456789abcdef0123456789abcdef $token; do
          until exec 7<>/dev/tcp/$host/$port; do sleep 0.1; done 2>/dev/null
          echo "$given refusal forged" >&7; cat <&7
        done
        exec 7<>/dev/tcp/$host/$port; echo "$token explained nothing" >&7; head -n 1 <&7
      fi
      sleep 3; echo finished)sh";
  for (const std::string& launch_method : {with_plugin(), with_exec()}) {
    const Outcome outcome = run_script(cluster, task, "start " + launch_method + "; finish");
    CHECK(outcome.status == 0);
    CHECK(outcome.out == "heard\nfinished\nfinished\n");
    CHECK(outcome.err.empty());
  }
}
