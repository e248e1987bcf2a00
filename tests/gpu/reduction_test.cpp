// Tests the reduction of gradients between real processes, on the stand-in GPU that computes.
#include <fmt/core.h>

#include "tests/cluster/cluster.h"
#include "tests/distributed/outcomes.h"
#include "tests/gpu/tiny_models.h"
#include "tests/support/launch.h"

namespace strain::test {
namespace {

// The relative error of one rounding, for numbers from a normal distribution.
constexpr double kBf16Rounding = 1.66e-3, kFp16Rounding = kBf16Rounding / 8;

struct Reduced {
  double error;
  uint64_t hash;
  double bytes_between_nodes;
};

Command on_stand_in(int seed = 0) { return Command{"env", "OMP_NUM_THREADS=1"} + on_gpu(1, seed).words; }

Command reducing(const Command& ways) { return rank_program("reduce_probe") + ways; }

// Returns a result for each way of reducing.
std::vector<Reduced> results_of(const Outcome& outcome) {
  UNSCOPED_INFO(outcome.out);
  std::vector<Reduced> results;
  std::istringstream lines(outcome.out);
  for (std::string line; std::getline(lines, line);) {
    const nlohmann::json result = nlohmann::json::parse(line);
    results.push_back({result["error"], result["hash"], result["bytes"]});
  }
  return results;
}

auto roundings(double count, double each) { return Approx(std::sqrt(count) * each).epsilon(0.1); }

void check_on_cluster(const Command& placement, int nodes) {
  CAPTURE(placement);
  const Cluster cluster({.nodes = nodes, .gpus = 8});
  const auto results = results_of(cluster.run_ok(
      Command{"srun", "--deepspeed", "--deepspeed-iface=eth0", "-N" + std::to_string(nodes),
              "--gpus-per-node=8"} +
      placement + on_stand_in() +
      reducing({"bf16:bf16:ring", "bf16:bf16", "bf16:bf16:in-place", "fp16:fp16:mean", "bf16:fp32"})));
  const Reduced &ring = results.at(0), &levels = results.at(1);
  CHECK(levels.error < 1.1 * std::sqrt(2) * kBf16Rounding);
  CHECK(levels.error < ring.error);
  CHECK(results.at(2).hash == levels.hash);
  CHECK(results.at(3).error < 2 * kFp16Rounding);
  // With one rank on each node the bytes equal the ring's, and TCP's retransmissions could tip the
  // comparison.
  if (placement == Command{"--ntasks-per-node=1"}) return;
  CHECK(levels.bytes_between_nodes > 0.4 * ring.bytes_between_nodes);
  CHECK(levels.bytes_between_nodes <= 1.1 * ring.bytes_between_nodes);
  CHECK(results.at(4).bytes_between_nodes == Approx(2 * ring.bytes_between_nodes).epsilon(0.25));
}

}  // namespace

TEST_CASE("with several ranks on each node, the sum is closer than a ring's and sends no more between them") {
  check_on_cluster({"--ntasks-per-node=3"}, 2);
}

TEST_CASE("the sum is also closer than a ring's on more nodes, and for uneven and cyclic placements",
          "[full]") {
  check_on_cluster({"--ntasks-per-node=4"}, 4);
  check_on_cluster({"-n7", "--distribution=cyclic"}, 3);
  check_on_cluster({"--ntasks-per-node=1"}, 4);
}

TEST_CASE(
    "gradients travel in the type that was asked for, and give the same bits on GPUs in any order of work") {
  const Command ways{"bf16:bf16", "bf16:fp32",      "fp32:fp32",     "fp32:bf16:in-place",
                     "fp32:fp16", "fp16:fp32:mean", "fp16:fp16:mean"};
  const auto on_gpus = results_of(run_ok(mpirun(3) + on_stand_in(1) + reducing(ways)));
  const auto on_cpus = results_of(run_ok(mpirun(3) + reducing(Command{"--use_cpu"} + ways)));
  for (const std::vector<Reduced>& results : {on_gpus, on_cpus}) {
    CHECK(results.at(0).error == roundings(1, kBf16Rounding));
    CHECK(results.at(1).error == roundings(1, kBf16Rounding));
    CHECK(results.at(2).error < 1e-7);
    // Each rank's term is rounded for the wire, and then their sum.
    CHECK(results.at(3).error == roundings(2, kBf16Rounding));
    CHECK(results.at(4).error == roundings(2, kFp16Rounding));
    CHECK(results.at(5).error < 1.5 * kFp16Rounding);
    CHECK(results.at(6).error < 1.5 * kFp16Rounding);
  }
  const auto again = results_of(run_ok(mpirun(3) + on_stand_in(2) + reducing(ways)));
  for (size_t way = 0; way < ways.size(); ++way) CHECK(again.at(way).hash == on_gpus.at(way).hash);
}

TEST_CASE("two ranks round once on NCCL's own ring, and their mean does not overflow") {
  const auto results =
      results_of(run_ok(mpirun(2) + on_stand_in() + reducing({"bf16:bf16", "fp16:fp16:mean"})));
  CHECK(results.at(0).error == roundings(1, kBf16Rounding));
  CHECK(results.at(1).error < 1.5 * kFp16Rounding);
}

// In fp32, GPUs follow the CPU to six digits, so gradients that were rounded to bf16 show in the norm.
TEST_CASE("training obeys communication_data_type, on GPUs and on the CPU") {
  const TinyModel model("llama");
  const auto first_norm = [&](const Place& place, const std::string& name, const char* wire) {
    const std::string config =
        fmt::format(R"({{"communication_data_type": "{}", "zero_optimization": {{"stage": 3}}}})", wire);
    return model.train(place, name, {"--max_steps=1", "--deepspeed=" + model.write("wire.json", config)})
        .norms.at(0);
  };
  const double exact = first_norm(on_cpu(3), "exact", "fp32"), rounded = first_norm(on_cpu(3), "cpu", "bf16");
  const double effect = std::abs(rounded / exact - 1);
  CHECK(effect > 2e-6);
  CHECK(effect < kBf16Rounding);
  CHECK(first_norm(on_gpu(3), "gpu", "bf16") == Approx(rounded).epsilon(effect / 4));
}

}  // namespace strain::test
