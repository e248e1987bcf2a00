// The .deb and .rpm packages. They are only ever unpacked.
#include "tests/cluster/probe.h"
#include "tests/oracle/training.h"
#include "tests/package/installed.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

void skip_without(const std::string& program) {
  if (run({"sh", "-c", "command -v " + program}).status != 0) skip(program + " is not installed");
}

// `kind` is DEB or RPM.
std::string make_package(const ScratchDir& folder, const std::string& name, const std::string& kind) {
  run_ok(
      {"cpack", "--config", build_dir() / "packaging" / (name + ".cmake"), "-G", kind, "-B", folder / name});
  for (const auto& entry : fs::directory_iterator(folder / name)) {
    if (entry.is_regular_file()) return entry.path();
  }
  throw std::runtime_error("cpack made no " + name);
}

// As "22.05".
std::string slurm_release() {
  return words(Cluster({.nodes = 1}).run_ok({"srun", "--version"}).out).at(1).substr(0, 5);
}

TEST_CASE("the Debian packages pass lintian, and unpacked they run the main job", "[full]") {
  skip_without("lintian");
  skip_unless_root();
  const ScratchDir packages, root, job, environment;
  const std::string plugin = make_package(packages, "strain-slurm", "DEB");
  const std::string trainer = make_package(packages, "strain", "DEB");
  CHECK(run_ok({"lintian", "--allow-root", "--no-override", plugin, trainer}).out.empty());
  CHECK_THAT(run_ok({"dpkg-deb", "--field", plugin, "Depends"}).out,
             has("slurm-wlm-basic-plugins (>= " + slurm_release() + ")") && has("libhwloc"));
  for (const std::string& package : {plugin, trainer}) {
    run_ok({"dpkg-deb", "--extract", package, root.path()});
    CHECK_THAT(run_ok({"dpkg-deb", "--info", package}).out, !has("#!"));  // it lists a script's first line
  }
  CHECK_FALSE(fs::exists(root / "etc"));
  CHECK(run({"grep", "-rlF", "-e", source_dir(), "-e", build_dir(), "-e", torch_folder().parent_path(),
             root.path()})
            .out.empty());

  job.write("ds.json", contents(source_dir() / "sbatch/ds.json"));
  job.write("job.sbatch", contents(source_dir() / "sbatch/summarize.sbatch"));
  job.write("train.jsonl", records(32));
  job.write("validation.jsonl", records(2));
  const std::string model = make_small_t5(job, 0);

  const Cluster cluster({.gpus = 0, .pinned = true, .plugin = false});
  cluster.set_plugstack("optional " + find_file(root.path(), "spank_strain.so"));
  const std::string hide = move_torch_to(environment.path()) + R"( && mount -t tmpfs none "$0/bin" &&
      mount -t tmpfs none "$0/lib")";
  for (const int node : {1, 2}) cluster.run_on(node, {"sh", "-c", hide, build_dir()});
  const auto submit = [&](const std::string& more_path) {
    return cluster.run_batch({"sbatch", "--time=3", "--chdir", job.path(), "--output=job.log",
                              "--export=ALL,PATH=" + root / "usr/bin:/usr/bin" + more_path,
                              job / "job.sbatch", "--use_cpu", "--model_name_or_path", model, "--max_steps=4",
                              "--logging_steps=1", "--max_target_length=8"});
  };

  CHECK(submit("").status != 0);
  CHECK(occurrences(contents(job / "job.log"), "needs LibTorch") == 1);

  const Outcome trained = submit(":" + environment / "bin");
  INFO(contents(job / "job.log"));
  REQUIRE(trained.status == 0);
  CHECK(read_curve(job / "summarizer").back().epoch == 2);  // so both ranks took their 8 records a step
  CHECK(fs::exists(job / "summarizer/model.safetensors"));

  // The Parquet module takes Arrow from beside that torch.
  const char* convert =
      "import sys, pyarrow.json as j, pyarrow.parquet as p; p.write_table(j.read_json(sys.argv[1]), "
      "sys.argv[2])";
  run_ok({python(), "-c", convert, job / "validation.jsonl", job / "validation.parquet"});
  cluster.run_on(
      1, {"env", "STRAIN_LIBTORCH=" + environment.path().string(), root / "usr/bin/strain", "evaluate",
          "--use_cpu", "--task=summarization", "--model_name_or_path", job / "summarizer",
          "--validation_file", job / "validation.parquet", "--max_target_length=8"});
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
