// Compares the estimate of `strain plan` with what runs really take. On the CPU that is resident memory, and
// on the dry-run GPU it is what ATen's allocator reserves.
#include <fmt/core.h>

#include <array>

#include "tests/memory/workspace.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using nlohmann::json;

struct Case {
  int stage;
  std::string optimizer, parameters, precision;
  bool recompute;
  int accumulation;
  bool gated;  // T5 v1.1's gated feed-forward layer and untied head
};

// The cases cover every pairwise combination of stage, optimizer offload and precision, and each kind of
// parameter offload.
const std::array<Case, 12> kCases{{
    {3, "nvme", "nvme", "bf16", true, 1, false},
    {2, "cpu", "none", "fp16", false, 2, true},
    {0, "none", "none", "fp32", false, 1, false},
    {0, "cpu", "none", "bf16", true, 2, true},
    {0, "nvme", "none", "fp16", false, 1, false},
    {1, "none", "none", "fp16", true, 2, false},
    {1, "cpu", "none", "fp32", true, 1, true},
    {1, "nvme", "none", "bf16", false, 2, true},
    {2, "none", "none", "bf16", false, 1, false},
    {2, "nvme", "none", "fp32", true, 2, false},
    {3, "none", "cpu", "fp32", false, 2, true},
    {3, "cpu", "none", "fp16", true, 1, true},
}};
constexpr int kQuickCases = 3;

enum class Where { kCpu, kGpu };

struct Peak {
  double planned, measured;  // in MiB
  double in_tensors = 0;     // the MiB in live tensors, on a GPU only
};

double mebibytes(const json& bytes) { return bytes.get<double>() / (1 << 20); }

Peak peak_of(const Workspace& workspace, const Case& each, Where where, int ranks) {
  const json zero{{"stage", each.stage},
                  {"offload_optimizer", {{"device", each.optimizer}}},
                  {"offload_param", {{"device", each.parameters}}}};
  // The loss scale is low so that no update is skipped.
  const json configuration{{"zero_optimization", zero},
                           {"bf16", {{"enabled", each.precision == "bf16"}}},
                           {"fp16", {{"enabled", each.precision == "fp16"}, {"loss_scale", 1}}},
                           {"train_micro_batch_size_per_gpu", where == Where::kCpu ? 2 : 8},
                           {"gradient_accumulation_steps", each.accumulation}};
  const Command flags{workspace.configure(configuration),
                      fmt::format("--recompute_layers={}", each.recompute ? 99 : 0),
                      fmt::format("--use_cpu={}", where == Where::kCpu), "--max_steps=2"};
  const json plan = workspace.planned(flags + Command{"--world_size", std::to_string(ranks)});
  const double device = mebibytes(plan.at("device_bytes_per_rank"));
  if (where == Where::kCpu) {
    return {device + mebibytes(plan.at("host_bytes_per_rank")),
            resident_mebibytes(workspace, workspace.train(flags), ranks)};
  }
  const GpuUse use = gpu_use(workspace, workspace.train(flags));
  return {device, mebibytes(use.reserved_bytes), mebibytes(use.allocated_bytes)};
}

// Checks the measured peak against the estimate, and returns it. The process's fixed overhead is subtracted
// first. That overhead is what a tiny model takes beyond its own estimate.
double check_peak(const Case& each, Where where, int ranks = 1) {
  const json kind{{"feed_forward_proj", each.gated ? "gated-gelu" : "relu"},
                  {"tie_word_embeddings", !each.gated}};
  json shape = medium_t5();
  shape.update(kind);
  Workspace workspace(shape), tiny(kind);
  workspace.write_records(32, where == Where::kCpu ? 256 : 512, where == Where::kCpu ? 64 : 128);
  tiny.write_records(32, 16, 8);
  const Peak base = peak_of(tiny, each, where, ranks), peak = peak_of(workspace, each, where, ranks);
  const double measured = peak.measured - (base.measured - base.planned);
  fmt::print(
      "{} rank(s), stage {}, offload {} and {}, {}: planned {:.0f} MiB, measured {:.0f} beyond a base of "
      "{:.0f}\n",
      ranks, each.stage, each.optimizer, each.parameters, each.precision, peak.planned, measured,
      base.measured - base.planned);
  CHECK(measured == Approx(peak.planned).epsilon(0.1));
  if (where == Where::kGpu)
    CHECK(peak.in_tensors - (base.in_tensors - base.planned) > kMinTensorShare * peak.planned);
  return measured;
}

TEST_CASE("a CPU rank's peak is within a tenth of the plan") {
  for (int i = 0; i < kQuickCases; ++i) check_peak(kCases.at(i), Where::kCpu);
}

TEST_CASE("a GPU's peak is within a tenth of the plan") {
  for (int i = 0; i < kQuickCases; ++i) check_peak(kCases.at(i), Where::kGpu);
}

TEST_CASE("peaks match the plan for every pair of stage and offload and precision", "[full]") {
  const Where where = GENERATE(Where::kCpu, Where::kGpu);
  for (size_t i = kQuickCases; i < kCases.size(); ++i) check_peak(kCases[i], where);
}

TEST_CASE("a rank's peak falls as planned when ranks are added", "[full]") {
  const Case each{GENERATE(1, 3), "none", "none", "fp32", true, 1, false};
  const double one = check_peak(each, Where::kCpu, 1), two = check_peak(each, Where::kCpu, 2);
  CHECK(two < 0.8 * one);
  CHECK(check_peak(each, Where::kCpu, 3) < 0.95 * two);
}

}  // namespace
}  // namespace strain::test
