// Tests `strainctl stacks` on a real Slurm.
#include <unistd.h>

#include "tests/watch/job.h"

using namespace strain::test;

TEST_CASE("stacks names the odd rank of any step, and leaves the step running") {
  WatchedJob::skip_without_python();
  const Cluster cluster;
  const WatchedJob job(cluster, R"sh(
      export NCCL_RAS_ADDR=127.0.0.1:28555
      ODD_RANK=5 step plugin -n8 --deepspeed $RANKS sleep; await plugin/ready{0..7}
      step exec -n2 strainctl exec -- bash -c "$RANKS worker; true"; await exec/ready{0,1}
      step plain -n2 $RANKS leaves; await plain/ready{0,1}
      step shell -n2 bash -c 'touch ready$SLURM_PROCID; [ $SLURM_PROCID = 0 ] || kill -STOP $$; sleep 600; true'
      await shell/ready{0,1}; sleep 1
      stacks all
      step nccl -n2 $RANKS nccl; await nccl/ready{0,1}
      number() { squeue -h -s -j $SLURM_JOB_ID -o '%i %j' | sed -n 's/.*\(\.[0-9]*\) python$/\1/p' | sort -t. -k2n | tail -1; }
      stacks one .0; stacks ras $(number); stacks none .99
      ls */status >ended; scancel --signal=KILL $SLURM_JOB_ID.{0,1,2,3} $SLURM_JOB_ID$(number))sh");
  const std::string first =
      ".0: rank 5 on n2 is in " + line_of("loads") + "; the other 7 wait in all_reduce\n";
  const std::string all = job["all"].out;
  CHECK_THAT(all, has(first));
  CHECK_THAT(all, has(".1: rank 1 on n2 is in " + line_of("joins") + "; rank 0 on n1 waits in all_reduce\n"));
  CHECK_THAT(all, has("  child process "));
  CHECK_THAT(all, has(".2: rank 1 on n2 has exited; rank 0 on n1 waits in all_reduce\n"));
  CHECK_THAT(all, has(".3: rank 1 on n2 is stopped in bash; rank 0 on n1 is asleep in sleep\n"));
  CHECK_THAT(job["one"].out, has(first) && has("\nranks 0-4,6-7 on n1,n2 (") && !has(".1: "));
  // The step before has the same NCCL_RAS_ADDR, but the port is not its own.
  CHECK_THAT(job["one"].out, !has("NCCL"));
  CHECK_THAT(job["ras"].out, has("NCCL's RAS service reports:\n    #0-0 (0123456789abcdef) MISMATCH\n"
                                 "      Rank 1 has launched up to operation 6\n"));
  CHECK_THAT(job["none"].err, has("has no running step 99"));
  CHECK(job.file("ended") == "all/status\nnone/status\none/status\nras/status\n");
}

TEST_CASE("stacks names a node that does not answer, and shows the others") {
  WatchedJob::skip_without_python();
  const Cluster cluster({.nodes = 3});
  const WatchedJob job(cluster, R"sh(
      ODD_RANK=2 step ranks -n3 --deepspeed $RANKS sleep; await ranks/ready{0,1,2}
      slurmd=$(cat ${SLURM_CONF%/*}/spool/n1.pid)
      kill -STOP $slurmd; stacks frozen; kill -CONT $slurmd
      scancel --signal=KILL $SLURM_JOB_ID.0)sh",
                       3);
  CHECK_THAT(job["frozen"].out, has(".0: n1 does not answer; rank 2 on n3 is in " + line_of("loads") +
                                    "; rank 1 on n2 waits in all_reduce\n"));
}

TEST_CASE("stacks refuses what is not a running job of the caller's") {
  const Cluster cluster;
  const auto refusal = [&](const Command& arguments) {
    const Outcome outcome = cluster.run(Command{strainctl_path(), "stacks"} + arguments);
    CHECK((outcome.status == 1 && outcome.out.empty()));
    return outcome.err;
  };
  for (const Command& bad :
       {Command(), words("1 2"), words("x"), words("1."), words("1.batch"), words("1,2")})
    CHECK_THAT(refusal(bad), has("stacks needs one job or step"));
  CHECK_THAT(refusal({"77"}), has("there is no job 77"));
  const Command sbatch = words("sbatch --parsable --hold --output=/dev/null --wrap=true");
  CHECK_THAT(refusal(words(cluster.run_ok(sbatch).out)), has("is PENDING"));
  if (geteuid() == 0)
    CHECK_THAT(refusal(words(cluster.run_ok(sbatch + Command{"--uid=daemon"}).out)),
               has("belongs to another user"));
}

TEST_CASE("stacks and the watch see into Apptainer", "[full]") {
  WatchedJob::skip_without_python();
  if (run({"sh", "-c", "command -v apptainer"}).status != 0) skip("apptainer is not on PATH");
  const Cluster cluster;
  // The container has this host's programs, and its own PID namespace.
  const WatchedJob job(cluster, R"sh(
      mkdir -p image/{etc,usr,tmp,var/tmp,proc,dev,sys,code}
      for link in bin lib lib64; do ln -s usr/$link image/$link; done
      cp /etc/{passwd,group} image/etc
      inside="apptainer exec --no-privs --cleanenv --pid --bind /usr,$SCRIPTS:/code $PWD/image /usr/bin/python3 /code/ranks.py"
      step asked -n2 --deepspeed $inside sleep; await asked/ready{0,1}
      stacks stacks; scancel --signal=KILL $SLURM_JOB_ID.0
      step watched -n2 $PLUGIN $inside busy_collective)sh");
  const std::string loads = "rank 1 on n2 is in " + line_of("loads");
  CHECK_THAT(job["stacks"].out,
             has(loads + "; rank 0 on n1 waits in all_reduce\n") && has("(/code/ranks.py:"));
  CHECK_THAT(job["watched"].err,
             has("no progress for 3 seconds: " + loads + "; rank 0 on n1 waits in barrier\n"));
}
