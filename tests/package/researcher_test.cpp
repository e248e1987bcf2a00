// Tests packaging/install.sh as a user who has neither root nor development packages.
#include "tests/distributed/outcomes.h"
#include "tests/package/installed.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("install.sh rejects bad arguments before it changes anything") {
  const ScratchDir home;
  const Command script{"env", "PATH=/usr/bin:/bin", source_dir() / "packaging/install.sh"};
  CHECK_THAT(run(script + Command{"--cuda", "new", home / "a"}).err, has("--cuda takes a version"));
  CHECK_THAT(run(script + Command{home / "a b"}).err, has("choose a plainer path"));
  CHECK_THAT(run(script).err, has("Usage:"));
  CHECK(fs::is_empty(home.path()));
  fs::create_directories(home / "shared/lib/strain/conda/powerpc64le-conda-linux-gnu");
  CHECK_THAT(run(script + Command{home / "shared"}).err, has("holds a strain for another processor"));
}

TEST_CASE("an ordinary user installs a clone with one command, and runs the example job", "[full]") {
  skip_without("micromamba");
  skip_unless_root();
  const ScratchDir home;
  run_ok({"git", "clone", "--quiet", "file://" + source_dir().string(), home / "clone"});
  run_ok({"chown", "-R", "nobody", home.path()});
  const char* hide_headers = R"(mount -t tmpfs none /usr/include && exec "$@")";
  run_ok(Command{"unshare", "--mount", "sh", "-c", hide_headers, "sh"} +
             words("setpriv --reuid=nobody --regid=nogroup --clear-groups env --unset=XDG_CACHE_HOME") +
             Command{"HOME=" + home.path().string(), "MAMBA_ROOT_PREFIX=" + home / "mamba",
                     home / "clone/packaging/install.sh", "--cuda", "none", home / "prefix"},
         {.deadline = std::chrono::minutes(28)});
  fs::remove_all(home / "clone");
  fs::remove_all(home / "mamba");

  for (const char* library :
       {"libmpi.so.40", "libpmix.so.2", "libstdc++.so.6", "libtorch_cpu.so", "libhwloc.so.15"})
    home.write(std::string("module/") + library, "not a library");
  const Command loaded{"env", "LD_LIBRARY_PATH=" + home / "module", "OPAL_PREFIX=" + home / "module"};
  CHECK_THAT(run_ok(loaded + Command{home / "prefix/bin/strainctl", "map", "--tasks=1"}).out,
             has("local_rank=0"));

  const ExampleJob job;
  const Cluster cluster({.gpus = 0, .pinned = true});
  job.check_trains(cluster, "PATH=" + home / "prefix/bin:/usr/bin");
  run_ok(loaded + Command{home / "prefix/bin/strain"} + job.parquet_evaluation());

  // The installed PMIx may be newer than Slurm's, and must still report which ranks share a node.
  const Command identity =
      Command{"env", "LD_PRELOAD=" + home / "prefix/lib/strain/conda/lib/libpmix.so.2"} + probe({"identity"});
  CHECK(cluster.run_ok(words("srun --mpi=pmix --overcommit -N2 -n3 -m cyclic") + identity).out ==
        "0/3 local 0/2 on host1\n1/3 local 0/1 on host2\n2/3 local 1/2 on host1\n");
}

}  // namespace
}  // namespace strain::test
