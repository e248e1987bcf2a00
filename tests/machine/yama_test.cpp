// Tests that ranks' stacks can be read under Yama's ptrace_scope=1, by a user without privileges.
#include "tests/machine/guest.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

namespace strain::test {
namespace {

// The rank starts itself again as torchrun would, if it is asked to. The user has a sitecustomize of their
// own.
constexpr const char* kYamaScript = R"sh(
    mkdir site; echo 'import builtins; builtins.customized = True' >site/sitecustomize.py
    cat >rank.py <<'END'
import os, sys, time
if sys.argv[1:] == ["launch"]:
    variables = {**os.environ, "RANK": "7", "TORCHELASTIC_RUN_ID": "none"}
    os.waitpid(os.posix_spawn(sys.executable, [sys.executable, "rank.py"], variables), 0)
assert customized
os.mkdir("ready" + os.environ["SLURM_STEP_ID"])
time.sleep(900)
END
    start() { srun --overlap -n1 "${@:2}" 2>>errors & until [ -e ready$1 ]; do sleep 1; done; }
    export PYTHONPATH=$PWD/site
    start 0 python3 rank.py
    start 1 --deepspeed python3 -E -c 'customized = 1; exec(compile(open("rank.py").read(), "rank.py", "exec"))'
    start 2 --deepspeed python3 rank.py launch
    start 3 strainctl exec -- python3 rank.py launch
    strainctl stacks $SLURM_JOB_ID
    scancel --signal=KILL $SLURM_JOB_ID.{0,1,2,3}; wait
    srun -n1 --deepspeed-watch=10 python3 rank.py launch 2>&1 || true)sh";

}  // namespace

TEST_CASE("stacks and the watch work under Yama, as the job's user", "[full]") {
  if (python().empty()) skip("STRAIN_PYTHON was not given to CMake");
  const ScratchDir folder;
  folder.write("script", kYamaScript);
  // The user may not be able to enter the folders that hold these programs.
  const std::filesystem::path py_spy = std::filesystem::path(python()).parent_path() / "py-spy";
  for (const auto& program : {py_spy, build_dir() / "bin/strainctl"})
    std::filesystem::copy(program, folder.path());
  const Outcome outcome = shell("cd " + folder.path().string() + R"sh(
      echo 1 >/proc/sys/kernel/yama/ptrace_scope && chown -R nobody . || exit
      setpriv --reuid=nobody --regid=nogroup --clear-groups env HOME=$PWD PATH=$PWD:/usr/bin \
          salloc -n4 --mem=1G bash script
      echo 0 >/proc/sys/kernel/yama/ptrace_scope)sh");
  INFO(outcome.err);
  // The first step has no help from strain, which shows that Yama is in force.
  CHECK_THAT(outcome.out, has(".0: rank 0 on gpunode is asleep in python3\n") &&
                              has("ptrace_scope=1, start the step with"));
  CHECK_THAT(outcome.out, has(".1: rank 0 on gpunode is in rank.py:7\n"));
  CHECK_THAT(outcome.out, has(".2: rank 7 on gpunode is in rank.py:7\n"));
  CHECK_THAT(outcome.out, has(".3: rank 7 on gpunode is in rank.py:7\n"));
  CHECK_THAT(outcome.out,
             has("the step failed: no progress for 10 seconds: rank 7 on gpunode is in rank.py:7\n"));
}

}  // namespace strain::test
