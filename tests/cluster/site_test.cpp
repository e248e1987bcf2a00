// Tests the guarantees that an admin relies on, and `strainctl check`.
#include <set>

#include "tests/cluster/probe.h"
#include "tests/support/catch.h"

using namespace strain::test;
namespace fs = std::filesystem;

namespace {

std::set<std::string> lines_of(const std::string& shell_line, const std::string& file) {
  const Command lines = words(run_ok({"sh", "-c", shell_line, file}).out);
  return {lines.begin(), lines.end()};
}

std::set<std::string> needed_libraries(const std::string& file) {
  return lines_of(R"(readelf -d "$0" | sed -n 's/.*\(NEEDED\|PATH\).*\[\([^.]*\).*/\2/p' | grep -v '^ld-')",
                  file);
}

// Returns a copy of the plugin that both Slurm and strainctl see as built for Slurm 17.11.
std::string stale_plugin(const ScratchDir& folder) {
  std::string bytes = contents(plugin_path());
  const std::string label = "spank_strain for Slurm:";
  const size_t mark = bytes.find(label) + label.size() + 1;
  const size_t version = std::stoul(
      *lines_of(R"(nm -D "$0" | sed -n 's/ . plugin_version$//p')", plugin_path()).begin(), nullptr, 16);
  REQUIRE(bytes.substr(version + 1, 2) == std::string{bytes[mark + 1], bytes[mark]});
  bytes[mark] = bytes[version + 2] = 17;
  bytes[mark + 1] = bytes[version + 1] = 11;
  return folder.write("spank_strain.so", bytes);
}

// Checks that each malformed value either runs the task or fails cleanly, and that no node is drained.
void try_odd_input(const Cluster& cluster, const std::string& plugin, const RunOptions& options = {}) {
  const auto check_srun = [&](const Command& launcher) {
    const Outcome outcome = cluster.run(launcher + words("-N2 echo ran"), options);
    INFO(launcher.back().substr(0, 100) << "\n" << outcome.err.substr(0, 3000));
    CHECK(outcome.out == (outcome.status == 0 ? "ran\nran\n" : ""));
    CHECK(outcome.status <= 1);
    CHECK(outcome.err.size() < 3000);
    CHECK_THAT(outcome.err, !has("Sanitizer") && !has("runtime error"));
    return outcome.status;
  };
  const ScratchDir files;
  const std::string touch = "$(touch " + files / "expanded" + ")";
  const Command odd{"",    "-1",       "99999999999999999999", "%s%n",       "a b\nc",
                    touch, "\xff\xfe", "1.2.3.4/33",           "/dev/zero/", std::string(100'000, 'x')};
  cluster.set_plugstack("optional " + plugin);
  for (const auto& option : words("--deepspeed= --deepspeed-bind= --deepspeed-port= --deepspeed-iface= "
                                  "--deepspeed-zero= --deepspeed-offload=")) {
    for (const auto& value : odd) check_srun({"srun", option + value});
  }
  CHECK(fs::is_empty(files.path()));
  for (const std::string need : {"optional ", "required "}) {
    cluster.set_plugstack(need + plugin);
    // A user can also write to the nodes directly, past srun's checks.
    for (const std::string forged : {"", "port=9:1", "port=1:1report-port=1:0deepspeed-bind=1:x"}) {
      CHECK(check_srun({"env", "_SLURM_SPANK_OPTION_strain_deepspeed_step=" + forged, "srun"}) == 1);
    }
    cluster.set_plugstack(need + plugin +
                          " = bind ports=9-1 iface=%n%n pmix= env==x grace=-1 suffix= topology=/dev/null " +
                          std::string(900, 'y'));
    CHECK(check_srun(words("srun --deepspeed")) == 0);
    CHECK(check_srun(words("srun --deepspeed --deepspeed-map --deepspeed-iface=eth0 --gres=gpu:2")) == 0);
  }
  CHECK(
      cluster.run_batch(words("sbatch --output=/dev/null --deepspeed --wrap") + Command{"srun true"}, options)
          .status == 0);
  CHECK_FALSE(cluster.any_node_drained());
}

}  // namespace

TEST_CASE("the plugin exports only SPANK's symbols, and nothing links more than hwloc") {
  CHECK(lines_of(R"(nm -D --defined-only "$0" | cut -d' ' -f3)", plugin_path()) ==
        std::set<std::string>{"plugin_name", "plugin_type", "plugin_version", "spank_plugin_version",
                              "slurm_spank_init", "slurm_spank_init_post_opt", "slurm_spank_local_user_init",
                              "slurm_spank_task_init", "slurm_spank_task_exit", "slurm_spank_exit"});
  for (const auto& file : {plugin_path(), strainctl_path()}) {
    auto libraries = needed_libraries(file);
    for (const char* basic : {"libc", "libm", "libdl", "libpthread", "libgcc_s", "libstdc++"})
      libraries.erase(basic);
    CHECK(libraries == std::set<std::string>{"libhwloc"});
  }
}

TEST_CASE("without the option, the plugin does not change a task's environment or binding") {
  const Cluster cluster({.nodes = 1});
  const auto seen = [&](const std::string& plugstack, const Command& launcher) {
    cluster.set_plugstack(plugstack);
    const Probe program;
    cluster.run_ok(launcher + program.command() + words("--deepspeed ds.json --deepspeed-map"));
    auto values = program.tasks().at(0).values;
    // These differ from job to job, so only their presence counts.
    for (auto& [name, value] : values) {
      if (name.find("PORT") != std::string::npos || name.ends_with("ID") || name.ends_with("_TIME"))
        value.clear();
    }
    return values;
  };
  const std::string loaded = "required " + plugin_path() + " env=SITE=1 iface=eth0 bind=core";
  for (const Command& launcher :
       {words("srun"), words("srun -J --deepspeed -l --gres gpu:1"), words("salloc srun --label")}) {
    CHECK(seen(loaded, launcher) == seen("", launcher));
  }
  CHECK(seen(loaded, words("srun --deepspeed=off")) == seen("", words("srun")));
  CHECK_THAT(cluster.node_log(1), !has("strain:"));
}

TEST_CASE("PMIx is the default where Slurm offers it, unless the user or the site says otherwise") {
  if (!slurm_has_pmix()) skip("this Slurm has no PMIx plugin");
  const Cluster cluster;
  const auto pmix_ranks = [&](const std::string& options) {
    return probe(cluster, words("srun -N2 " + options)).all("PMIX_RANK");
  };
  CHECK(pmix_ranks("--job-name test -p main --deepspeed") == "0 1");
  CHECK(pmix_ranks("--deepspeed --mpi=none") == "unset unset");
  cluster.set_plugstack("optional " + plugin_path() + " pmix=no");
  CHECK(pmix_ranks("--deepspeed") == "unset unset");
}

TEST_CASE("a site's MpiDefault is kept for every program but the trainer") {
  if (!slurm_has_pmix()) skip("this Slurm has no PMIx plugin");
  const Cluster cluster({.slurm_conf = "MpiDefault=pmi2"});
  const auto python = probe(cluster, words("srun -N2 --deepspeed env NAME=strain"));
  CHECK(python.all("PMI_RANK") == "0 1");
  CHECK(python.all("PMIX_RANK") == "unset unset");

  const ScratchDir bin;
  fs::permissions(bin.write("strain", "#!/bin/sh\nexec \"$@\"\n"), fs::perms::owner_all);
  CHECK(probe(cluster, words("srun -N2 --deepspeed " + bin / "strain")).all("PMIX_RANK") == "0 1");
  CHECK(probe(cluster, words("srun -N2 --deepspeed --mpi=pmi2 " + bin / "strain")).all("PMIX_RANK") ==
        "unset unset");
}

TEST_CASE("a Slurm whose PMIx plugin is missing or cannot start still runs the step") {
  const ScratchDir plugins;
  const std::string real =
      words(Cluster({.nodes = 1}).run_ok({"sh", "-c", "scontrol show config | grep ^PluginDir"}).out).at(2);
  for (const auto& file : fs::directory_iterator(real)) {
    if (!file.path().filename().string().starts_with("mpi_pmix"))
      fs::create_symlink(file, plugins.path() / file.path().filename());
  }
  const Cluster cluster({.slurm_conf = "PluginDir=" + plugins.path().string()});
  const auto step = probe(cluster, words("srun -N2 --deepspeed"));
  CHECK(step.all("RANK") == "0 1");
  CHECK(step.all("PMIX_RANK") == "unset unset");
  CHECK(step.outcome.err.empty());
  CHECK_THAT(cluster.run_ok({strainctl_path(), "check", "--no-probe"}).out, has("Slurm has no PMIx plugin"));

  plugins.write("mpi_pmix.so", "not a library");
  CHECK(probe(cluster, words("srun -N2 --deepspeed")).all("RANK") == "0 1");
}

TEST_CASE("the site's settings are defaults, an unknown one is reported, and a step logs one line") {
  const Cluster cluster({.nodes = 1});
  cluster.set_plugstack("optional " + plugin_path() +
                        " bind=none env=NCCL_DEBUG=WARN env=FI_PROVIDER=a=b colour=red");
  const auto step = probe(cluster, words("srun -n2 --deepspeed"), {{{"NCCL_DEBUG", "INFO"}}});
  CHECK(step.all("NCCL_DEBUG") == "INFO INFO");
  CHECK(step.all("FI_PROVIDER") == "a=b a=b");
  CHECK(step.all("cpus") == probe(cluster, words("srun -n2")).all("cpus"));
  CHECK(occurrences(step.outcome.err, "unknown setting 'colour'") == 1);
  const std::string log = cluster.node_log(1);
  CHECK(occurrences(log, "strain: ") == 1);
  CHECK_THAT(log, !has("SPANK"));
  CHECK_THAT(log, has("tasks=2 cores=2 gpus=0 master='10.77.0.1'") && has("unknown setting 'colour'"));
}

TEST_CASE("no malformed option or setting drains a node or trips a sanitizer") {
  // ASan looks for the C++ runtime only at start-up, and Slurm's programs are C.
  const std::map<std::string, std::string> sanitizer{{"LD_PRELOAD", STRAIN_ASAN_RUNTIME " libstdc++.so.6"},
                                                     {"ASAN_OPTIONS", "detect_leaks=0"}};
  const Cluster cluster({.daemon_environment = sanitizer});
  const RunOptions options{.environment = {sanitizer.begin(), sanitizer.end()},
                           .deadline = std::chrono::seconds(30)};
  try_odd_input(cluster, build_dir() / "lib/spank_strain_sanitized.so", options);

  const Outcome failure = cluster.run(words("srun -N2 --deepspeed false"), options);
  CHECK_THAT(failure.err, has("first failure") && !has("Sanitizer") && !has("runtime error"));
}

TEST_CASE("a plugin left stale by an upgrade stops no other job, and strainctl check names it") {
  const Cluster cluster({.nodes = 1});
  const ScratchDir files;
  cluster.set_plugstack("include " + files / "*.conf");
  files.write("strain.conf", "optional " + stale_plugin(files) + " # a comment\n");
  CHECK(cluster.run_ok(words("srun echo ran")).out == "ran\n");
  CHECK(cluster.run(words("srun --deepspeed echo ran")).status != 0);
  const Outcome check = cluster.run({strainctl_path(), "check"});
  CHECK(check.status == 1);
  CHECK_THAT(check.out, has("is built for Slurm 17.11") && has("rebuild it"));
}

TEST_CASE("strainctl check passes a ready site, and says what to change on another") {
  const Cluster cluster;
  const Command check{strainctl_path(), "check"};
  const Outcome ready = cluster.run(check);
  CHECK(ready.status == 0);
  CHECK_THAT(ready.out, has("the plugin runs on 2 nodes") && has("Slurm reserves"));
  CHECK(occurrences(ready.out, "warning") == (slurm_has_pmix() ? 0 : 1));

  cluster.set_plugstack("required " + plugin_path() +
                        " ports=40000-41000 prots=1\noptional /absent/spank_pyxis.so");
  const Outcome odd = cluster.run(check + words("--no-probe"));
  CHECK(odd.status == 1);
  CHECK_THAT(odd.out, has("make it `optional`") && has("before pyxis") && has("unknown setting 'prots'") &&
                          has("ephemeral"));

  cluster.set_plugstack("");
  CHECK_THAT(cluster.run(check).out, has("does not list it"));
}

TEST_CASE("strainctl check names the nodes that lack the plugin") {
  skip_unless_root();
  const Cluster cluster;
  cluster.run_on(2, {"mount", "--bind", "/dev/null", plugin_path()});
  const Outcome lacking = cluster.run({strainctl_path(), "check"});
  CHECK(lacking.status == 1);
  CHECK_THAT(lacking.out, has("no plugin on n2;"));
  CHECK(cluster.run({strainctl_path(), "check", "--nodelist", "n1"}).status == 0);
}
