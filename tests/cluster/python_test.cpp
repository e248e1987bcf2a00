// Submits the Python examples in sbatch/ as a user would.
#include <regex>

#include "tests/cluster/probe.h"
#include "tests/support/catch.h"

using namespace strain::test;
namespace fs = std::filesystem;

namespace {

// Both ranks must end with the same loss, which they reach only by sharing gradients: their batches differ.
void check_example(const std::string& name, const Command& arguments = {}) {
  if (python().empty()) skip("STRAIN_PYTHON was not given to CMake");
  const Cluster cluster({.gpus = 0, .pinned = true});
  const ScratchDir files;
  fs::copy(source_dir() / "sbatch", files.path(), fs::copy_options::recursive);
  const std::string path = fs::path(python()).parent_path().string() + ":" + std::getenv("PATH");
  const Outcome job = cluster.run_batch(
      Command{"env", "--chdir", files.path(), "sbatch", "--output=log", "python-" + name + ".sbatch"} +
          arguments,
      {{{"PATH", path}, {"HF_HUB_OFFLINE", "1"}, {"CUDA_VISIBLE_DEVICES", ""}}});
  const std::string log = contents(files / "log");
  INFO(log);
  REQUIRE(job.status == 0);
  std::smatch first;
  REQUIRE(std::regex_search(log, first, std::regex("rank 0 of 2: (loss (\\S+) -> (\\S+))")));
  CHECK_THAT(log, has("rank 1 of 2: " + first.str(1)));
  CHECK(std::stod(first[3]) < std::stod(first[2]) / 4);
}

// Returns the arguments for `apptainer exec` that make a container from an empty folder and this host's
// programs.
Command bare_container(const ScratchDir& image) {
  if (run({"sh", "-c", "command -v apptainer"}).status != 0) skip("apptainer is not on PATH");
  for (const char* folder : {"etc", "usr", "tmp", "var/tmp", "proc", "dev", "sys"})
    fs::create_directories(image / folder);
  for (const std::string link : {"bin", "lib", "lib64"}) fs::create_symlink("usr/" + link, image / link);
  for (const std::string file : {"etc/passwd", "etc/group"}) image.write(file, contents("/" + file));
  // As root, Apptainer would ask for every capability, which the test does not need.
  return {"--no-privs", "--bind", "/usr"};
}

}  // namespace

TEST_CASE("torch.distributed trains across two nodes") { check_example("torch"); }
TEST_CASE("deepspeed.initialize trains across two nodes") { check_example("deepspeed"); }
TEST_CASE("the Hugging Face Trainer trains across two nodes") { check_example("trainer"); }
TEST_CASE("Lightning trains across two nodes") { check_example("lightning"); }
TEST_CASE("torchrun trains with one task on each node") { check_example("torchrun"); }

TEST_CASE("a task in Apptainer trains across two nodes, with --cleanenv", "[full]") {
  const ScratchDir image;
  Command arguments = bare_container(image);
  if (python().empty()) skip("STRAIN_PYTHON was not given to CMake");
  const Command prefixes =
      words(run_ok({python(), "-c", "import sys; print(sys.prefix, sys.base_prefix)"}).out);
  for (const auto& prefix : prefixes) {
    fs::create_directories(image.path() / fs::path(prefix).relative_path());
    arguments = arguments + Command{"--bind", prefix};
  }
  check_example("apptainer",
                arguments + Command{"--env", "PREPEND_PATH=" + prefixes.at(0) + "/bin", image.path()});
}

TEST_CASE("a task in Apptainer has the same variables and cores as outside") {
  const ScratchDir image;
  const Command container = bare_container(image) + Command{"--bind", source_dir(), "--bind",
                                                            fs::temp_directory_path(), image.path()};
  const Cluster cluster;
  const Command srun = words(
      "srun -N2 --gres=gpu:1 --deepspeed --deepspeed-port=12345 --deepspeed-iface=eth0 --deepspeed-zero=2");
  const auto outside = probe(cluster, srun);
  for (const Command& mode : {words("apptainer exec"), words("apptainer exec --cleanenv")}) {
    auto inside = probe(cluster, srun + mode + container);
    std::ranges::sort(inside.tasks, {}, [](const Task& task) { return task["RANK"]; });
    for (const auto& name :
         words("RANK WORLD_SIZE LOCAL_RANK NODE_RANK MASTER_ADDR MASTER_PORT OMP_NUM_THREADS "
               "CUDA_VISIBLE_DEVICES GLOO_SOCKET_IFNAME STRAIN_ZERO_STAGE cpus")) {
      CHECK(inside.all(name) == outside.all(name));
    }
  }
}
