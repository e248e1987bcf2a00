// Resumes training from a stored checkpoint. The expected losses are those of the run that wrote it, on x86.
#include <regex>

#include "tests/cluster/probe.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

std::vector<double> losses_in(const fs::path& metrics) {
  const std::string lines = contents(metrics);
  const std::regex loss(R"("loss":([^,]+))");
  std::vector<double> losses;
  for (std::sregex_iterator match(lines.begin(), lines.end(), loss), end; match != end; ++match)
    losses.push_back(std::stod(match->str(1)));
  return losses;
}

class ResumedRun {
 public:
  ResumedRun() {
    if (!fs::exists(build_dir() / "bin/strain")) skip("the trainer was not built");
    fs::copy(source_dir() / "tests/checkpoint/format-1", files_.path(), fs::copy_options::recursive);
  }

  Command command(int ranks, const std::string& program = build_dir() / "bin/strain") const {
    const std::string checkpoint = files_ / "checkpoint-3";
    return Command{program,
                   "train",
                   "--resume_from_checkpoint=" + checkpoint,
                   "--config_name=" + checkpoint,
                   "--tokenizer_name=" + checkpoint,
                   "--train_file=" + files_ / "records.jsonl",
                   "--output_dir=" + files_ / "out",
                   "--per_device_train_batch_size=" + std::to_string(2 / ranks)} +
           words(
               "--use_cpu --task=summarization --max_source_length=24 --no_shuffle --max_steps=6 "
               "--learning_rate=0.1 --warmup_steps=2 --weight_decay=0.1 --logging_steps=1 --accept_changes");
  }

  RunOptions options() const {
    return {.environment = {{"STRAIN_DATA_CACHE", files_ / "cache"}, {"NCCL_SOCKET_IFNAME", "eth0"}}};
  }

  // A different processor or number of ranks only changes the order of summation, hence the small tolerance.
  void check_losses() const {
    const std::vector<double> expected = losses_in(files_ / "later-steps.jsonl");
    REQUIRE(expected.size() == 3);
    CHECK_THAT(losses_in(files_ / "out/metrics.jsonl"), Catch::Matchers::Approx(expected).epsilon(1e-5));
  }

 private:
  ScratchDir files_;
};

TEST_CASE("this processor trains to the same losses as x86") {
  const ResumedRun training;
  run_ok(training.command(1), training.options());
  training.check_losses();
}

TEST_CASE("under Slurm, one task trains to the same losses") {
  const ResumedRun training;
  const Cluster cluster({.nodes = 1, .gpus = 0, .pinned = true});
  cluster.run_ok(words("srun --deepspeed --deepspeed-offload=cpu --deepspeed-zero=2") + training.command(1),
                 training.options());
  training.check_losses();
}

TEST_CASE("under Slurm, two nodes train to the same losses as one rank") {
  if (!slurm_has_pmix()) skip("this Slurm has no PMIx plugin");
  const ResumedRun training;
  const Cluster cluster({.gpus = 0, .pinned = true});
  const Outcome step = cluster.run_ok(words("srun -N2 --deepspeed --deepspeed-zero=3") + training.command(2),
                                      training.options());
  CHECK_THAT(step.out, has("mpi"));
  training.check_losses();
  CHECK_FALSE(cluster.any_node_drained());
}

// This needs no PMIx, so it runs on every release.
TEST_CASE("under Slurm, two nodes' stand-in GPUs meet over TCP and train to the same losses") {
  const std::string program = build_dir() / "tests/bin/strain_on_stand_in";
  if (!fs::exists(program)) skip("the stand-in GPU was not built");
  const ResumedRun training;
  const Cluster cluster({.gpus = 1});
  const Outcome step =
      cluster.run_ok(words("srun -N2 --gpus-per-node=1 --mpi=none --deepspeed --deepspeed-zero=3") +
                         training.command(2, program) + words("--use_cpu=false"),
                     training.options());
  CHECK_THAT(step.out, has("nccl"));
  training.check_losses();
  CHECK_FALSE(cluster.any_node_drained());
}

}  // namespace
}  // namespace strain::test
