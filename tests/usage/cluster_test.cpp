// Tests --deepspeed-report on the private Slurm, under the plugin and under `strainctl exec`.
#include "tests/cluster/script.h"
#include "tests/usage/json_query.h"
#include "tests/usage/stand_in_nvml.h"

namespace strain::test {
namespace {

constexpr const char* kAllocatesMemory = "SelectTypeParameters=CR_Core_Memory\nDefMemPerCPU=100";

// Returns the two ways to start ranks with a report. Each goes after srun's other options.
std::vector<std::string> reporting_to(const std::string& file) {
  return {"--deepspeed-report=" + file, strainctl_path() + " exec --deepspeed-report=" + file + " --"};
}

// `await_sample GPU` returns once that GPU's sampler has taken a whole new sample.
constexpr const char* kTaskFunctions = R"sh(
    await() { for file; do until [ -e "$file" ]; do sleep 0.05; done; done; }
    await_sample() {
      await $STAND_IN_NVML/$1/samples
      local wanted=$(($(wc -l <$STAND_IN_NVML/$1/samples) + 2))
      until [ $(wc -l <$STAND_IN_NVML/$1/samples) -ge $wanted ]; do sleep 0.05; done
    }
    )sh";

// Returns a line of shell code that gives `strainctl exec` the stand-in too.
std::string exporting(const StandInNvml& nvml) {
  std::string line = "export";
  for (const auto& [name, value] : nvml.environment())
    line.append(" ").append(name).append("=").append(value);
  return line + "; ";
}

TEST_CASE("the report has each GPU, with or without a rank, and the ranks' memory and CPU time") {
  const StandInNvml nvml;
  const Cluster cluster({.slurm_conf = kAllocatesMemory, .daemon_environment = nvml.environment()});
  const ScratchDir files;
  const std::string json = files / "usage.json";
  // Rank 0 ends first. In rank 1, a child burns a second of CPU time, and another holds 64 MiB.
  const std::string task = kTaskFunctions + std::string(R"sh(
      await_sample $RANK
      [ $RANK = 1 ] || exit 0
      (ulimit -t 1; while :; do :; done) 2>/dev/null
      echo 3607200000 >energy; mv energy $STAND_IN_NVML/1/millijoules
      dd if=/dev/zero bs=64M count=1 iflag=fullblock 2>/dev/null | { head -c1 >/dev/null; await_sample 1; })sh");
  for (const std::string& launcher : reporting_to(json)) {
    CAPTURE(launcher);
    for (const int gpu : {0, 1, 2}) nvml.set(std::to_string(gpu), 40 * gpu, 10 + gpu, 3'600'000);
    const Outcome outcome = run_script(
        cluster, task, exporting(nvml) + "srun -N1 -n2 -c2 --gres=gpu:3 " + launcher + " bash task 2>errors",
        "--gres=gpu:3 --mem=1G");
    CAPTURE(outcome.err);
    REQUIRE(outcome.status == 0);
    CHECK_THAT(outcome.err,
               has("2 ranks on 1 node") && has("3 GPUs: 40% busy, peak 12.0 GiB of 80.0 GiB, 2.0 Wh") &&
                   has("n1  GPU 1  rank 1   40% busy  peak 11.0 GiB of 80.0 GiB  2.0 Wh") &&
                   has("n1  GPU 2  no rank  80% busy") && has("of the 1.0 GiB granted") && !has("missing"));
    CHECK(json_query(json, "succeeded, complete, [gpu['rank'] for gpu in gpus]") ==
          "(True, True, [0, 1, None])");
    CHECK(json_quantity(json, "ranks[1]['peak_memory_bytes'] / 2**20") == Approx(72).margin(8));
    CHECK(json_quantity(json, "ranks[0]['peak_memory_bytes'] / 2**20") < 16);
    CHECK(json_quantity(json, "ranks[1]['busy_cpus'] * ranks[1]['seconds']") > 0.9);
    CHECK(json_query(json, "ranks[0]['busy_cpus'] < ranks[1]['busy_cpus'] < 1.5") == "True");
    std::filesystem::remove(json);
  }
  CHECK(contents(nvml / "callers") == "strain-usage\nstrain-usage\nstrain-usage\nstrain-usage\n");
}

TEST_CASE("the peak memory is compared with what Slurm granted, however that was asked for") {
  const Cluster cluster({.nodes = 1, .slurm_conf = kAllocatesMemory});
  for (const std::string& launcher : reporting_to("")) {
    for (const auto& [request, granted] :
         std::map<std::string, std::string>{{"srun", "100 MiB"},
                                            {"srun --mem=1G", "1.0 GiB"},
                                            {"srun -c2 --mem-per-cpu=200", "400 MiB"},
                                            {"srun --gpus=2 --mem-per-gpu=300", "600 MiB"},
                                            {"salloc --mem=2G srun --mem=0", "2.0 GiB"}}) {
      CAPTURE(launcher, request);
      CHECK_THAT(cluster.run_ok(words(request) + words(launcher) + Command{"true"}).err,
                 has(granted + " granted"));
    }
  }
  CHECK_THAT(cluster.run_ok(words("salloc --mem=2G srun --mem=1G --deepspeed-report true")).err,
             has("1.0 GiB granted"));
}

TEST_CASE("neither the sampler nor the copy of slurmstepd that starts a task counts as the rank's memory") {
  const Cluster cluster({.nodes = 1});
  const ScratchDir files;
  cluster.run_ok(words("srun -n32 --overcommit --deepspeed-report=" + files / "usage.json sleep 1"));
  CHECK(json_quantity(files / "usage.json", "nodes[0]['peak_memory_bytes'] / len(ranks) / 2**20") < 1);
}

TEST_CASE("a step that fails, is cancelled or is killed still ends with its report") {
  const Cluster cluster({.slurm_conf = "KillWait=60"});
  cluster.set_plugstack("optional " + plugin_path() + " grace=0");
  const ScratchDir files;
  const std::string json = files / "usage.json";
  const std::string task = kTaskFunctions + std::string("touch ready$RANK; await go$RANK; exit 7");
  const auto end_step = [&](const std::string& launcher, const std::string& how) {
    std::filesystem::remove(json);
    const Outcome outcome =
        run_script(cluster, task, "start " + launcher + "; await ready0 ready1; " + how + "; finish");
    CHECK(outcome.status != 0);
    CHECK(occurrences(outcome.err, "strain: usage of step") == 1);
    return outcome.err;
  };
  for (const std::string& launcher : reporting_to(json)) {
    CAPTURE(launcher);
    CHECK_THAT(end_step(launcher, "touch go1"), has("2 ranks on 2 nodes") && has("the step failed: rank 1"));
    CHECK(json_query(json, "succeeded, complete") == "(False, True)");
    CHECK_THAT(end_step(launcher, "scancel --signal=TERM $SLURM_JOB_ID.0"), has("2 ranks on 2 nodes"));
    CHECK(json_query(json, "succeeded, complete") == "(False, True)");
  }
  // SIGKILL ends the nodes' monitors too, so only the figures that they sent earlier remain.
  const std::string plugin = reporting_to(json)[0];
  CHECK_THAT(end_step(plugin, "sleep 1; scancel --signal=KILL $SLURM_JOB_ID.0"),
             has("stop early") || has("no rank sent"));
  CHECK(json_query(json, "succeeded, complete") == "(False, False)");
  CHECK_THAT(last_line(end_step(plugin, "touch go0")), has("the step failed: rank 0"));
  CHECK_FALSE(cluster.any_node_drained());
}

TEST_CASE("a cancelled batch job leaves its report in its log, and the JSON too if asked") {
  const Cluster cluster({.slurm_conf = "KillWait=60"});
  for (const std::string& launcher : reporting_to("/dev/stderr")) {
    CAPTURE(launcher);
    const ScratchDir files;
    // proctrack/linuxproc misses a child that starts while it signals, and srun would wait for that orphan.
    files.write("task", kTaskFunctions + std::string(R"sh(
        touch ready$RANK; await ready0 ready1; [ $RANK = 1 ] || scancel $SLURM_JOB_ID; exec sleep 100)sh"));
    cluster.run_batch({"sbatch", "-N2", "--chdir", files.path(), "--output=log", "--wrap",
                       "echo started; trap : TERM; srun " + launcher + " bash task"},
                      {.environment = {{"HOME", files.path()}}});
    CHECK_THAT(contents(files / "log"),
               has("started\n") && has("2 ranks on 2 nodes") && has("\"succeeded\": false"));
  }
}

TEST_CASE("an NVML that fails or never answers does not disturb the step") {
  const StandInNvml nvml;
  const Cluster cluster({.nodes = 1, .daemon_environment = nvml.environment()});
  nvml.write("hang", "");
  const std::string task = kTaskFunctions + ("await " + nvml / "callers");
  CHECK_THAT(cluster.run_ok(words("srun --gres=gpu:1 --deepspeed-report bash -c") + Command{task}).err,
             has("cannot measure the use of 1 GPU (0 on n1: NVML did not answer") && has("stop early"));
  std::filesystem::remove(nvml / "hang");
  RunOptions no_driver;
  no_driver.environment = {{"LD_LIBRARY_PATH", StandInNvml::library().parent_path()},
                           {"STAND_IN_NVML", nvml / "absent"}};
  CHECK_THAT(cluster.run_ok(words("srun --gres=gpu:1 " + reporting_to("")[1] + " true"), no_driver).err,
             has("(0 on n1: nvmlInit_v2: Driver Not Loaded)") && has("CPU busy") && !has("missing"));
}

TEST_CASE("the site can turn the report on, the user can turn it off, and without it nothing samples") {
  const StandInNvml nvml;
  const Cluster cluster({.nodes = 1, .daemon_environment = nvml.environment()});
  const auto errors = [&](const std::string& options) {
    return cluster.run_ok(words("srun --gres=gpu:1 " + options + " true")).err;
  };
  const auto reports = [&](const std::string& options) {
    return occurrences(errors(options), "usage of") > 0;
  };
  CHECK(!reports("--deepspeed"));
  cluster.set_plugstack("optional " + plugin_path() + " report=yes");
  CHECK(!reports(""));
  CHECK(!reports("--deepspeed-report=off"));
  CHECK_FALSE(std::filesystem::exists(nvml / "callers"));
  CHECK_THAT(errors("--deepspeed"),
             has("1 rank on 1 node") && has("Slurm does not allocate memory") && !has("missing"));
  CHECK(std::filesystem::exists(nvml / "callers"));
  // A program that waits for all its children must not find the sampler among them.
  CHECK(
      cluster.run_ok({"srun", "--deepspeed", "sh", "-c", "exec cat /proc/$$/task/$$/children"}).out.empty());
}

TEST_CASE("a JSON file that cannot be written is refused before the step, or reported after it") {
  const Cluster cluster({.nodes = 1});
  const ScratchDir files;
  for (const std::string& launcher : reporting_to(files / "absent/usage.json")) {
    const Outcome outcome = cluster.run(words("srun " + launcher + " echo ran"));
    CHECK(outcome.status != 0);
    CHECK(outcome.out.empty());
    CHECK_THAT(outcome.err, has("--deepspeed-report cannot write") && has("No such file"));
  }
  for (const std::string& start : {std::string("srun"), "srun " + strainctl_path() + " exec"})
    CHECK_THAT(cluster.run(words(start + " --deepspeed-report u.json true")).err,
               has("write '--deepspeed-report=u.json'"));
  CHECK_THAT(cluster.run(words("sbatch --deepspeed-report=%x.json --wrap true")).err,
             has("cannot expand '%x'"));
  CHECK_THAT(cluster.run_ok(words("srun --deepspeed-report=/dev/full true")).err,
             has("1 rank on 1 node") && has("cannot write the report to '/dev/full': No space left"));

  const Outcome named =
      cluster.run_ok(words("srun --deepspeed-report=" + files / "%j.%s.json printenv SLURM_JOB_ID"));
  const std::string step = words(named.out).at(0) + ".0";
  CHECK(json_query(files / (step + ".json"), "step") == step);
}

TEST_CASE("a wasteful step gets all four pieces of advice from what it really did") {
  skip_unless_root();
  const StandInNvml nvml;
  for (const char* gpu : {"0", "1"}) nvml.set(gpu, 0, 1, 0);
  const Cluster cluster(
      {.gpus = 2, .slurm_conf = kAllocatesMemory, .daemon_environment = nvml.environment()});
  const ScratchDir classes, files;
  for (const char* counter : {"port_xmit_data", "port_rcv_data"})
    classes.write(std::string("infiniband/mlx5_0/ports/1/counters/") + counter, "1000\n");
  for (const int node : {1, 2}) cluster.run_on(node, {"mount", "--bind", classes.path(), "/sys/class"});

  const std::string json = files / "usage.json";
  const std::string script = files.write("waste.py", contents(source_dir() / "tests/usage/waste.py"));
  const Outcome outcome = run_script(
      cluster, "exec " + any_python() + " -IS " + script,
      exporting(nvml) + "start --gres=gpu:2 " + reporting_to(json)[0] + "; finish", "--gres=gpu:2 --mem=4G");
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK_THAT(outcome.err,
             has("4 of 4 GPUs were idle") && has("rank 1 on n2") && has("--mem=1G") && has("RDMA 0 B sent"));
  CHECK(json_query(json, "[one['topic'] for one in advice]") ==
        "['idle_gpus', 'starved_ranks', 'oversized_memory', 'collectives_over_tcp']");
  for (const char* counter : {"sent", "received"}) {
    CHECK(
        json_quantity(
            json,
            std::string("nodes[1]['whole_node_traffic']['tcp_").append(counter).append("_bytes'] / 2**30")) ==
        Approx(1.04).margin(0.04));
  }
}

}  // namespace
}  // namespace strain::test
