// Runs shell scripts under `strainctl run` on the test cluster.
#include "tests/restart/job.h"
#include "tests/support/catch.h"

using namespace strain::test;

namespace {

// Every task starts with this. It leaves a file that says where it ran, and waits for the others to do so.
constexpr const char* kSignsIn = R"sh(
    echo $SLURMD_NODENAME >draft$SLURM_PROCID; mv draft$SLURM_PROCID ran$STRAIN_RESTART_COUNT.$SLURM_PROCID
    until [ $(ls ran$STRAIN_RESTART_COUNT.* | wc -l) = $SLURM_NTASKS ]; do sleep 0.05; done
    )sh";

class TaskFolder : public ScratchDir {
 public:
  explicit TaskFolder(const std::string& task) { write("task", kSignsIn + task); }

  // Returns each attempt's nodes in the order of the ranks, such as "n1 n2, n1 n3".
  std::string attempts() const {
    std::string text;
    for (int attempt = 0; std::filesystem::exists(file(attempt, 0)); ++attempt) {
      for (int rank = 0; std::filesystem::exists(file(attempt, rank)); ++rank) {
        const std::string line = contents(file(attempt, rank));
        text.append(rank > 0 ? " " : attempt > 0 ? ", " : "").append(line, 0, line.size() - 1);
      }
    }
    return text;
  }

 private:
  std::string file(int attempt, int rank) const {
    return *this / ("ran" + std::to_string(attempt) + "." + std::to_string(rank));
  }
};

// The first attempt runs until it is ended, and the next one finishes.
constexpr const char* kRunsOnce =
    "[ $STRAIN_RESTART_COUNT != 0 ] || { echo $$ >pid$SLURM_PROCID; exec sleep 900; }";

std::string in_background(const std::string& options, const std::string& srun) {
  return "strainctl run " + options + " -- srun " + srun + " bash task & run=$!\n";
}

Outcome run_to_end(const FailingCluster& cluster, const TaskFolder& files, const std::string& options,
                   const std::string& srun) {
  return cluster.run_job(files, in_background(options, srun) + "wait $run");
}

void check_two_losses(const std::string& launch_method) {
  const FailingCluster cluster(4);
  const TaskFolder files(R"sh(
      [ $STRAIN_RESTART_COUNT = 2 ] || { echo $$ >pid$STRAIN_RESTART_COUNT.$RANK; exec sleep 900; }
      for pid in $(cat pid*); do grep -s 'State.*[RS] ' /proc/$pid/status; done; true)sh");
  // The first spare dies unnoticed. The controller learns of one loss, and takes that node out of the job.
  const Outcome outcome = cluster.run_job(
      files, in_background("--shrink", "-N2 -n4 --exclusive -c4 --gres=gpu:4 " + launch_method) + R"sh(
          await pid0.{0..3}; sleep 0.5; lose n3 crash; lose n1 crash
          await pid1.{0..3}; sleep 0.5; scontrol update NodeName=n1 State=DOWN Reason=lost; lose n4 crash
          wait $run)sh",
      "--gres=gpu:4");
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK(outcome.out.empty());
  CHECK(files.attempts() == "n1 n1 n2 n2, n2 n2 n4 n4, n2 n2");
  CHECK_THAT(outcome.err, has("attempt 1 failed: lost n1") && has("restart 2 of 10, on 1 node, without n4"));
}

}  // namespace

TEST_CASE("a node that is blamed twice gives way to a spare") {
  const FailingCluster cluster(3);
  for (const std::string& launch_method : {with_plugin(), with_exec()}) {
    const TaskFolder files(
        "env | grep SLURM_STRAIN_RUN; [ $SLURMD_NODENAME != n2 ] || exit 7; "
        "echo $SLURM_JOB_NODELIST >job_nodes$STRAIN_RESTART_COUNT");
    const Outcome outcome = run_to_end(cluster, files, "", "-N2 --export=PATH,HOME " + launch_method);
    INFO(outcome.err);
    CHECK(outcome.status == 0);
    CHECK(outcome.out.empty());
    CHECK(files.attempts() == "n1 n2, n1 n2, n1 n3");
    // With the whole job's list, about one PMIx step in five hangs on these nodes.
    CHECK(contents(files / "job_nodes2") == "n1,n3\n");
    CHECK_THAT(outcome.err, has("attempt 2 failed: rank 1 on node n2 (host host2) exited with status 7") &&
                                has("restart 2 of 10, on 2 nodes, without n2, with n3") &&
                                has("3 attempts in"));
    CHECK_THAT(last_line(outcome.err), has("finished"));
  }
}

TEST_CASE("a bug in the script ends the restarts, and a program that saves goes on to their limit") {
  const FailingCluster cluster(1);
  const TaskFolder bug("exit 3");
  const Outcome stuck = run_to_end(cluster, bug, "", with_plugin());
  CHECK(stuck.status == 3);
  CHECK(bug.attempts() == "n1, n1, n1");
  CHECK_THAT(last_line(stuck.err), has("not restarting: the step has failed 3 times in a row"));

  const TaskFolder saves("mkdir -p saved/deep; touch saved/deep/state; echo ran; exit 3");
  const Outcome limited = run_to_end(cluster, saves, "--restarts 3 --progress saved", "--output=log");
  CHECK(limited.status == 3);
  CHECK(contents(saves / "log") == "ran\nran\nran\nran\n");
  CHECK_THAT(last_line(limited.err), has("--restarts allows 3 restarts"));
}

TEST_CASE("signals reach the tasks once, and neither they nor status 75 cause a restart") {
  const FailingCluster cluster(2);
  const auto check = [&](const std::string& launch_method, const std::string& sender, int status) {
    // The task waits with a builtin, since Slurm may signal its children too.
    const TaskFolder files(R"sh(
        trap 'echo got; stop=1' TERM USR1; mkfifo pipe$RANK
        until [ $stop ]; do read -t 0.1 <>pipe$RANK; done
        for _ in {1..15}; do read -t 0.1 <>pipe$RANK; done; exit )sh" +
                           std::to_string(status));
    const Outcome outcome = cluster.run_job(
        files, in_background("", launch_method) + "await pipe0 pipe1; " + sender + "; wait $run");
    INFO(sender << '\n' << outcome.err);
    CHECK(outcome.status == status);
    CHECK(outcome.out == "got\ngot\n");
    CHECK(files.attempts() == "n1 n2");
  };
  check(with_exec(), "kill -TERM $run", 75);
  check(with_plugin(), "scancel --signal=USR1 $SLURM_JOB_ID; kill -USR1 $run", 75);
  check(with_plugin(), "scancel --signal=TERM $SLURM_JOB_ID", 9);
}

TEST_CASE("under exec, the loss of rank 0's node moves the step to a spare, and a second loss shrinks it") {
  check_two_losses(with_exec());
}

TEST_CASE("under the plugin, two losses move and shrink the step too", "[full]") {
  check_two_losses(with_plugin());
}

TEST_CASE("a rank's failure restarts the step, even if the others then save and exit with 75", "[full]") {
  const FailingCluster cluster(2);
  const TaskFolder files(R"sh(
      [ $STRAIN_RESTART_COUNT = 0 ] || exit 0
      [ $RANK = 0 ] || exit 1
      trap 'exit 75' TERM; sleep 900 & wait)sh");
  CHECK(run_to_end(cluster, files, "", with_plugin()).status == 0);
  CHECK(files.attempts() == "n1 n2, n1 n2");
  CHECK(run_to_end(cluster, TaskFolder("exit 75"), "", with_plugin()).status == 75);
}

TEST_CASE("a cancelled batch job lets its tasks save, and is not restarted", "[full]") {
  const FailingCluster cluster(2);
  const TaskFolder files("trap 'sleep 2; touch saved$RANK; exit 1' TERM; touch ready$RANK; sleep 900 & wait");
  cluster.run_in(files, {"bash", "-c", R"sh(
      job=$(sbatch --parsable -N2 --wrap 'exec strainctl run -- srun --deepspeed bash task')
      until [ -e ready0 -a -e ready1 ]; do sleep 0.1; done; scancel $job
      while [ "$(squeue --noheader)" ]; do sleep 0.2; done)sh"});
  CHECK((std::filesystem::exists(files / "saved0") && std::filesystem::exists(files / "saved1")));
  CHECK(files.attempts() == "n1 n2");
}

TEST_CASE("a step outlives its slurmd, and without a spare it does not outlive its node", "[full]") {
  const FailingCluster cluster(2);
  const TaskFolder files(kRunsOnce);
  const Outcome outcome = cluster.run_job(files, in_background("", with_plugin()) + R"sh(
      await pid0 pid1; kill -KILL $(cat ${SLURM_CONF%/*}/spool/n2.pid); sleep 3
      kill -0 $(cat pid0 pid1) && echo running
      lose n2 crash; wait $run)sh");
  CHECK(outcome.status == 1);
  CHECK(outcome.out == "running\n");
  CHECK_THAT(last_line(outcome.err), has("needs 2 nodes, and the job has 1 left") && has("--shrink"));
}

TEST_CASE("a node that loses power is left out, however the tasks were started", "[full]") {
  skip_unless_root();
  const std::string launch_method = GENERATE(with_plugin(), with_exec(), "");
  const FailingCluster cluster(3);
  const TaskFolder files(kRunsOnce);
  const Outcome outcome = cluster.run_job(files, in_background("", "-N2 " + launch_method) +
                                                     "await pid0 pid1; sleep 3; lose n1 power; wait $run");
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK(files.attempts() == "n1 n2, n2 n3");
  // This is what slurmd logs about a connection that brings no message.
  CHECK_THAT(cluster.node_log(2), !has("Zero Bytes") && !has("slurm_receive_msg"));
}

TEST_CASE("a hung step is restarted, without a node that has frozen", "[full]") {
  const std::string launch_method =
      GENERATE(as<std::string>(), "--deepspeed-watch=3", strainctl_path() + " exec --deepspeed-watch=3 --");
  const FailingCluster cluster(3);
  const TaskFolder files(R"sh(
      echo $$ >pid$STRAIN_RESTART_COUNT.$RANK
      [ $STRAIN_RESTART_COUNT = 0 ] && exec sleep 900
      [ $STRAIN_RESTART_COUNT = 2 ] && exit
      until [ $RANK = 0 -a -e frozen ]; do sleep 0.05; done; exit 7)sh");
  const Outcome outcome = cluster.run_job(files, in_background("", "-N2 " + launch_method) + R"sh(
      await pid1.0 pid1.1; sleep 0.5; lose n2 freeze; touch frozen; wait $run; status=$?
      lose n2 crash; exit $status)sh");
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK(files.attempts() == "n1 n2, n1 n2, n1 n3");
  CHECK_THAT(outcome.err, has("progress") && has("attempt 2 failed: lost n2"));
}

TEST_CASE("a node is left out if its daemons die before the step, or before its task fails", "[full]") {
  const FailingCluster cluster(4);
  const TaskFolder files(R"sh(
      [ $STRAIN_RESTART_COUNT = 0 ] || exit 0
      [ $RANK = 1 ] || exec sleep 900
      kill -KILL $(cat ${SLURM_CONF%/*}/spool/n2.pid) $(ps -o ppid= $SLURM_TASK_PID); exit 1)sh");
  const Outcome outcome = cluster.run_job(files, in_background("", "-N2 " + with_exec()) + R"sh(
      wait $run || exit
      strainctl run -- srun -N2 --overlap --deepspeed printenv SLURMD_NODENAME | tail -n 2 | sort)sh");
  INFO(outcome.err);
  CHECK(files.attempts() == "n1 n2, n1 n3");
  CHECK(outcome.out == "n1\nn3\n");
}

TEST_CASE("a suspended job has lost no node", "[full]") {
  const FailingCluster cluster(2);
  const TaskFolder files("until [ -e go ]; do sleep 0.1; done");
  const Outcome outcome = cluster.run_job(files, in_background("", with_plugin()) + R"sh(
      await ran0.0 ran0.1; scontrol suspend $SLURM_JOB_ID; sleep 15; scontrol resume $SLURM_JOB_ID
      touch go; wait $run)sh");
  CHECK(outcome.status == 0);
  CHECK(files.attempts() == "n1 n2");
}

TEST_CASE("strainctl run refuses bad options, and needs a job") {
  const auto error = [](const std::string& line) {
    const Outcome outcome =
        run(Command{strainctl_path()} + words(line), {.environment = {{"SLURM_JOB_ID", std::nullopt}}});
    CHECK(outcome.status == 1);
    return outcome.err;
  };
  CHECK_THAT(error("run --restarts -1 -- srun x"), has("--restarts needs a number"));
  CHECK_THAT(error("run --progress= -- srun x"), has("--progress needs"));
  CHECK_THAT(error("run"), has("needs an srun command"));
  CHECK_THAT(error("run -- srun x --help"), has("run works inside a job"));
}

TEST_CASE("the Python example resumes on a spare when rank 0's node is lost", "[full]") {
  if (python().empty()) skip("STRAIN_PYTHON was not given to CMake");
  const FailingCluster cluster(3);
  const ScratchDir files;
  std::filesystem::copy(source_dir() / "sbatch", files.path(), std::filesystem::copy_options::recursive);
  // Saving to a pipe blocks, which holds the second epoch until the node is lost.
  const Outcome job = cluster.run_in(files, {"bash", "-c", R"sh(
      job=$(sbatch --parsable --output=log python-restart.sbatch)
      runs() { [ "$(squeue --noheader --jobs=$job --states=PENDING,RUNNING)" ]; }
      until [ -e state.pt ] && mkfifo state.partial; do ((++polls % 500)) || runs || exit; sleep 0.005; done
      "$LOSE_NODE" "${SLURM_CONF%/*}" n2 crash; rm state.partial
      while runs; do sleep 0.2; done)sh"});
  const std::string log = contents(files / "log");
  INFO(log << job.err);
  CHECK_THAT(log,
             has("without n2, with n1") && has("rank 1 resumes after epoch") && has("rank 1 of 2: loss"));
  CHECK_THAT(last_line(log), has("finished"));
}
