// Runs `strain train` under `strainctl run`.
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/restart/job.h"
#include "tests/support/catch.h"

using namespace strain::test;

namespace {

void skip_without_training() {
  if (python().empty()) skip("STRAIN_PYTHON was not given to CMake");
  if (!slurm_has_pmix()) skip("this Slurm has no PMIx");
}

void check_campaign(const std::string& options) {
  skip_without_training();
  skip_unless_root();
  const Outcome outcome =
      run(Command{python(), source_dir() / "bench/faults.py", "--build", build_dir()} + words(options),
          {.deadline = std::chrono::minutes(9)});
  INFO(outcome.out << outcome.err);
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, has("lost n") && has("losses equal the unbroken run's"));
}

std::vector<nlohmann::json> read_records(const std::string& log) {
  std::istringstream lines(contents(log));
  std::vector<nlohmann::json> records;
  for (std::string line; std::getline(lines, line);) records.push_back(nlohmann::json::parse(line));
  return records;
}

// A tiny T5, and a script in which $flags trains it.
class TinyTraining : public ScratchDir {
 public:
  TinyTraining() {
    skip_without_training();
    run_ok({python(), source_dir() / "tests/gpu/tiny_t5.py", path()});
  }

  static std::string script(const std::string& text) {
    return R"sh(flags='--task summarization --use_cpu --config_name . --tokenizer_name . --train_file records.jsonl
        --per_device_train_batch_size 3 --max_source_length 24 --lr_scheduler_type constant --logging_steps 1'
        )sh" +
           text;
  }
};

}  // namespace

TEST_CASE("a run that meets a kill, a hang and a lost node ends with the unbroken run's losses") {
  check_campaign("--rounds 1 --kinds kill hang node --interval 1 --deadline 3 --save-seconds 0.2 --duty 0.3");
}

TEST_CASE("a run under strainctl exec survives a round of five faults", "[full]") {
  check_campaign("--exec --rounds 1 --seed 2 --interval 1 --deadline 3 --save-seconds 0.2 --duty 0.3");
}

TEST_CASE("the trainer's example uses its spare, shrinks with the same global batch, and requeues",
          "[full]") {
  const TinyTraining files;
  const FailingCluster cluster(3);
  std::filesystem::copy(source_dir() / "sbatch/restart.sbatch", files.path());
  const Outcome job = cluster.run_in(files, {"bash", "-c", TinyTraining::script(R"sh(
      job=$(sbatch --parsable --output=log restart.sbatch out $flags --max_steps 1000000 --save_steps 5)
      in_state() { [ "$(squeue --noheader --jobs=$job --states=$1)" ]; }
      await() { until eval "$1"; do in_state PENDING,RUNNING,COMPLETING || exit 1; sleep 0.2; done; }
      await_saves() {
        await "[ \$(cat out/runs.jsonl 2>/dev/null | wc -l) = $1 ]"
        local before=$(ls -d out/checkpoint-* 2>/dev/null)
        await '[ "$(ls -d out/checkpoint-* 2>/dev/null)" != "$before" ]'
      }
      await_saves 1; "$LOSE_NODE" "${SLURM_CONF%/*}" n2 crash
      await_saves 2; "$LOSE_NODE" "${SLURM_CONF%/*}" n3 crash
      await_saves 3; scontrol update NodeName=n[2-3] State=DOWN Reason=lost; scancel --signal=USR1 $job
      await 'in_state PENDING'
      strain train $flags --per_device_train_batch_size 6 --max_steps $(wc -l <out/metrics.jsonl) \
        --save_strategy no --output_dir unbroken)sh")});
  const std::string log = contents(files / "log");
  INFO(log << job.err);
  REQUIRE(job.status == 0);
  CHECK_THAT(log,
             has("without n2, with n1") && has("on 1 node, without n3") && has("stopped with status 75"));
  CHECK(read_records(files / "out/runs.jsonl").back()["ranks"].size() == 1);
  const auto steps = read_records(files / "out/metrics.jsonl");
  const auto unbroken = read_records(files / "unbroken/metrics.jsonl");
  REQUIRE(steps.size() == unbroken.size());
  // Each step has the same records. Only the order of the fp32 sums differs.
  for (size_t i = 0; i < steps.size(); ++i) {
    REQUIRE(steps[i]["tokens"] == unbroken[i]["tokens"]);
    REQUIRE(steps[i]["loss"].get<double>() == Approx(unbroken[i]["loss"].get<double>()).epsilon(1e-4));
  }
}
