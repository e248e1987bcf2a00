// Tests what docs/install.md promises about installing, upgrading and removing the plugin.
#include "tests/cluster/probe.h"
#include "tests/package/installed.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

std::string ranks(const Cluster& cluster, const std::string& options = "--deepspeed") {
  return probe(cluster, words("srun -N2 " + options)).all("RANK");
}

TEST_CASE("one component installs alone under DESTDIR, and its files name the final prefix") {
  const ScratchDir stage;
  run_ok({"cmake", "--install", build_dir(), "--component", "plugin", "--prefix", "/opt/site"},
         {.environment = {{"DESTDIR", stage.path()}}});
  const std::string plugin = find_file(stage / "opt/site", "spank_strain.so");
  CHECK_THAT(contents(find_file(stage.path(), "strain.conf")),
             has("\noptional " + plugin.substr(stage.path().string().size()) + "\n"));
  CHECK(fs::exists(stage / "opt/site/bin/strainctl"));
  CHECK_FALSE(fs::exists(stage / "opt/site/bin/strain"));
  CHECK_FALSE(fs::exists(Prefix("trainer") / "bin/strainctl"));
}

TEST_CASE("the plugin can be added to and removed from a live cluster, with jobs running and queued") {
  const Cluster cluster({.gpus = 0, .plugin = false});
  const ScratchDir site;
  cluster.set_plugstack("include " + site / "*.conf");
  const Prefix prefix("plugin");
  CHECK(cluster.run(words("srun --deepspeed true")).status != 0);
  fs::create_symlink(find_file(prefix.path(), "strain.conf"), site / "strain.conf");

  fs::copy_file(prefix / "bin/strainctl", site / "strainctl");
  site.write("task", R"(echo "rank=$RANK.")");
  site.write("long-task", "touch started-$RANK; until [ -e go ]; do sleep 0.1; done; sh task");
  const char* script = R"sh(
      cd "$0"
      submit() { sbatch --quiet --nodes=2 --exclusive --job-name="$1" --output="$1" $2 --wrap "$3"; }
      submit running '' 'srun --deepspeed sh long-task'
      until [ -e started-0 ] && [ -e started-1 ]; do sleep 0.1; done
      submit unrelated '' 'srun sh task'
      submit on-srun '' 'srun --deepspeed sh task'
      submit on-sbatch --deepspeed 'srun sh task'
      submit by-strainctl '' 'srun ./strainctl exec -- sh task'
      rm -r "$1"/*
      touch go
      while [ -n "$(squeue --noheader)" ]; do sleep 0.2; done
      squeue --noheader --states=failed --format=%j | sort)sh";
  CHECK(cluster.run_ok({"sh", "-ec", script, site.path(), prefix.path()}).out == "on-sbatch\non-srun\n");

  CHECK_THAT(contents(site / "running"), has("rank=0.") && has("rank=1."));
  CHECK(contents(site / "unrelated") == "rank=.\nrank=.\n");
  CHECK_THAT(contents(site / "on-srun"), has("unrecognized option '--deepspeed'"));
  CHECK_THAT(contents(site / "on-sbatch"), has("spank_strain.so is missing") && !has("rank="));
  CHECK_THAT(contents(site / "by-strainctl"), has("rank=0.") && has("rank=1."));
  CHECK_FALSE(cluster.any_node_drained());
}

// Builds the plugin from scratch for a Slurm that has its own prefix, and installs it there. That Slurm's
// headers are copies of this one's, with the version changed to 21.08.
void install_for_older_slurm(const ScratchDir& slurm) {
  fs::create_directory(slurm / "include");
  fs::copy("/usr/include/slurm", slurm / "include/slurm");
  run_ok({"sed", "-i", R"(s/\(define SLURM_VERSION_NUMBER\).*/\1 0x150805/)",
          slurm / "include/slurm/slurm_version.h"});
  const ScratchDir build;
  const std::string prefix = slurm.path();
  CHECK_THAT(
      run_ok({"cmake", "-S", source_dir(), "-B", build.path(), "-DSTRAIN_TRAINER=OFF",
              "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_PREFIX_PATH=" + prefix, "-DCMAKE_INSTALL_PREFIX=" + prefix})
          .out,
      has("for Slurm 21.08") && !has("Python") && !has("Torch") && !has("GPU"));
  run_ok({"cmake", "--build", build.path(), "--parallel", "2"});
  run_ok({"cmake", "--install", build.path()});
  CHECK_THAT(contents(build / "packaging/strain-slurm.cmake"), has("slurm >= 21.08, slurm < 21.09"));
}

TEST_CASE("one plugstack line serves two builds through a rolling upgrade", "[full]") {
  skip_unless_root();
  const ScratchDir older;
  install_for_older_slurm(older);
  const Prefix newer("plugin");
  const auto plugin_folder = [](const ScratchDir& prefix) {
    return fs::path(find_file(prefix.path(), "spank_strain.so")).parent_path().string();
  };
  const std::string slurms_own =
      words(Cluster({.nodes = 1}).run_ok({"sh", "-c", "scontrol show config | grep ^PluginDir"}).out).at(2);
  const Cluster cluster({.gpus = 0, .slurm_conf = "PluginDir=" + slurms_own + ":" + plugin_folder(newer)});
  cluster.set_plugstack("optional spank_strain.so");
  const Command check{newer / "bin/strainctl", "check"};

  // The second node has the new Slurm, but still the old plugin.
  cluster.run_on(2, {"mount", "--bind", plugin_folder(older), plugin_folder(newer)});
  CHECK(ranks(cluster, "") == "unset unset");
  CHECK_THAT(cluster.run(check).out, has("no plugin on n2;"));
  const Outcome refused = cluster.run(words("srun -N2 --deepspeed true"));
  CHECK(refused.status != 0);
  CHECK_THAT(refused.err, has("missing or stale on this node") && has("did not answer on n2;"));

  cluster.run_on(2, {"umount", plugin_folder(newer)});
  CHECK(ranks(cluster) == "0 1");
  CHECK(cluster.run(check).status == 0);
  CHECK_FALSE(cluster.any_node_drained());
}

}  // namespace
}  // namespace strain::test
