// Tests the .deb and .rpm packages. They are unpacked, but never installed on this host.
#include "tests/cluster/probe.h"
#include "tests/package/installed.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

// `kind` is DEB or RPM.
std::string make_package(const ScratchDir& folder, const std::string& name, const std::string& kind) {
  run_ok(
      {"cpack", "--config", build_dir() / "packaging" / (name + ".cmake"), "-G", kind, "-B", folder / name});
  for (const auto& entry : fs::directory_iterator(folder / name)) {
    if (entry.is_regular_file()) return entry.path();
  }
  throw std::runtime_error("cpack made no " + name);
}

// Returns text such as "22.05".
std::string slurm_release() {
  return words(Cluster({.nodes = 1}).run_ok({"srun", "--version"}).out).at(1).substr(0, 5);
}

TEST_CASE("the Debian packages pass lintian, and run the example job when unpacked", "[full]") {
  skip_without("lintian");
  skip_unless_root();
  const ScratchDir packages, root, environment;
  const std::string plugin = make_package(packages, "strain-slurm", "DEB");
  const std::string trainer = make_package(packages, "strain", "DEB");
  CHECK(run_ok({"lintian", "--allow-root", "--no-override", plugin, trainer}).out.empty());
  CHECK_THAT(run_ok({"dpkg-deb", "--field", plugin, "Depends"}).out,
             has("slurm-wlm-basic-plugins (>= " + slurm_release() + ")") && has("libhwloc"));
  for (const std::string& package : {plugin, trainer}) {
    run_ok({"dpkg-deb", "--extract", package, root.path()});
    // Dpkg-deb shows the first line of any maintainer script.
    CHECK_THAT(run_ok({"dpkg-deb", "--info", package}).out, !has("#!"));
  }
  CHECK_FALSE(fs::exists(root / "etc"));
  const Outcome local_paths = run({"grep", "-rlF", "-e", source_dir(), "-e", build_dir(), "-e",
                                   torch_folder().parent_path(), root.path()});
  CHECK(local_paths.out.empty());
  CHECK(local_paths.status == 1);  // grep read every file, and found none

  const ExampleJob job;
  const Cluster cluster({.gpus = 0, .pinned = true, .plugin = false});
  cluster.set_plugstack("optional " + find_file(root.path(), "spank_strain.so"));
  const std::string hide = move_torch_to(environment.path()) + R"( && mount -t tmpfs none "$0/bin" &&
      mount -t tmpfs none "$0/lib")";
  for (const int node : {1, 2}) cluster.run_on(node, {"sh", "-c", hide, build_dir()});
  const std::string path = "PATH=" + root / "usr/bin:/usr/bin";
  CHECK(job.submit(cluster, path).status != 0);
  CHECK(occurrences(contents(job / "job.log"), "needs LibTorch") == 1);
  job.check_trains(cluster, path + ":" + environment / "bin");

  // The Parquet module takes Arrow from beside that torch.
  cluster.run_on(1,
                 Command{"env", "STRAIN_LIBTORCH=" + environment.path().string(), root / "usr/bin/strain"} +
                     job.parquet_evaluation());
}

TEST_CASE("the RPM packages need their Slurm release, and no package of LibTorch", "[full]") {
  skip_without("rpmbuild");
  const ScratchDir packages;
  const auto ask = [&](const std::string& name) {
    return run_ok(words("rpm --query --requires --list --scripts --package") +
                  Command{"--dbpath", packages / "database", make_package(packages, name, "RPM")})
        .out;
  };
  CHECK_THAT(ask("strain-slurm"), has("slurm >= " + slurm_release() + "\n") &&
                                      has("/slurm/spank_strain.so\n") && !has("/slurm\n") && !has("/etc/") &&
                                      !has("scriptlet (using"));
  CHECK_THAT(ask("strain"), has("/usr/bin/strain\n") && has("libmpi.so") && !has("libtorch") &&
                                !has("libc10") && !has("libcudart") && !has("libarrow"));
}

}  // namespace
}  // namespace strain::test
