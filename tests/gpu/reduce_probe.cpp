// A rank that reduces random gradients in several ways: reduce_probe [--use_cpu] WAY...
//
// A way is DTYPE:WIRE, and then :mean for a mean, :ring for the communicator's own reduce-scatter, or
// :in-place. For each, rank 0 prints a line of JSON with the relative error against the exact result, a hash
// of the result, and the bytes that left the nodes through eth0.
#include <ATen/ops/from_blob.h>
#include <dlfcn.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "runtime/error.h"
#include "tests/distributed/rank_main.h"
#include "trainer/zero/reducer.h"

namespace strain::test {
namespace {

using Json = nlohmann::json;

// The buffers are smaller than the whole gradient, and no round divides a shard evenly.
constexpr int64_t kShardNumel = 1009 * kReductionAlignmentNumel, kBufferNumel = 2 * kShardNumel;

DType dtype_named(const std::string& name) {
  return name == "bf16" ? DType::kBf16 : name == "fp16" ? DType::kFp16 : DType::kFp32;
}

// One shard of a rank's gradients. For a mean they are so large that their sum overflows in fp16.
std::vector<float> shard_of(int rank, int owner, const ReductionPlan& plan) {
  std::mt19937 random(rank * 1000 + owner);
  std::normal_distribution<float> normal = plan.reduction == Reduction::kMean
                                               ? std::normal_distribution<float>(40'000, 4'000)
                                               : std::normal_distribution<float>();
  std::vector<float> values(kShardNumel);
  with_type(plan.dtype, [&](auto rounded) {
    for (float& value : values) {
      narrow(normal(random), rounded);
      value = widen(rounded);
    }
  });
  return values;
}

// Reads the counter of this node's network namespace. Transmitted bytes are the ninth number on an
// interface's line.
int64_t bytes_sent_through_eth0(Job& job) {
  job.exchange({});
  std::ifstream table("/proc/self/net/dev");
  int64_t bytes = 0;
  for (std::string word; table >> word && word != "eth0:";) continue;
  for (int column = 0; column < 9; ++column) table >> bytes;
  job.exchange({});
  return job.self().local_rank == 0 ? bytes : 0;
}

Json compare(const at::Tensor& result, const Identity& self, const ReductionPlan& plan) {
  std::vector<double> exact(kShardNumel);
  for (int rank = 0; rank < self.size; ++rank) {
    const std::vector<float> terms = shard_of(rank, self.rank, plan);
    for (int64_t i = 0; i < kShardNumel; ++i) exact[i] += terms[i];
  }
  const float* found = result.data_ptr<float>();
  double wrong = 0, size = 0;
  for (int64_t i = 0; i < kShardNumel; ++i) {
    if (plan.reduction == Reduction::kMean) exact[i] /= self.size;
    wrong += std::pow(found[i] - exact[i], 2);
    size += std::pow(exact[i], 2);
  }
  return {{"error", std::sqrt(wrong / size)},
          {"hash", std::hash<std::string_view>()({reinterpret_cast<const char*>(found), result.nbytes()})}};
}

ReductionPlan plan_of(const std::string& way, int ranks, bool on_gpu) {
  const Plan plan{
      .ranks = ranks, .precision = dtype_named(way.substr(0, 4)), .units = {{.numel = kBufferNumel}}};
  ReductionPlan reduction =
      plan_reduction(plan, {.communication_dtype = dtype_named(way.substr(5, 4))}, on_gpu);
  reduction.reduction = way.ends_with(":mean") ? Reduction::kMean : Reduction::kSum;
  if (way.ends_with(":ring")) reduction.scratch_numel = 0;
  return reduction;
}

Json reduce(Job& job, Device& device, Communicator& communicator, const std::string& way) {
  const Identity& self = job.self();
  const ReductionPlan plan = plan_of(way, self.size, device.is_gpu());
  Reducer reducer(plan, device, communicator);
  std::vector<float> mine;
  for (int owner = 0; owner < self.size; ++owner)
    std::ranges::copy(shard_of(self.rank, owner, plan), std::back_inserter(mine));
  Slot whole(device, Memory::kDevice, std::ssize(mine), plan.dtype),
      shard(device, Memory::kDevice, kShardNumel, plan.dtype);
  lease(device.compute(), {&whole},
        [&] { whole.tensor().copy_(at::from_blob(mine.data(), {std::ssize(mine)})); });

  const bool in_place = way.ends_with(":in-place");
  const int64_t bytes_before = bytes_sent_through_eth0(job);
  reducer.reduce(whole, kShardNumel, in_place ? nullptr : &shard);
  whole.last_use().wait();
  const int64_t bytes = bytes_sent_through_eth0(job) - bytes_before;

  const at::Tensor result =
      in_place ? whole.tensor().narrow(0, self.rank * kShardNumel, kShardNumel) : shard.tensor();
  Json report = compare(result.cpu().to(at::kFloat), self, plan);
  report["bytes"] = bytes;
  return report;
}

// The error is the worst rank's. JSON has null for one that is not finite, which throws here.
void print_combined(Job& job, const Json& mine) {
  double error = 0;
  uint64_t hash = 0, bytes = 0;
  for (const std::string& text : job.exchange(mine.dump())) {
    const Json report = Json::parse(text);
    error = std::max(error, report["error"].get<double>());
    hash ^= report["hash"].get<uint64_t>();
    bytes += report["bytes"].get<uint64_t>();
  }
  if (job.self().rank == 0)
    fmt::print("{}\n", Json{{"error", error}, {"hash", hash}, {"bytes", bytes}}.dump());
}

}  // namespace
}  // namespace strain::test

int main(int argc, char** argv) {
  using namespace strain;
  std::vector<std::string> ways(argv + 1, argv + argc);
  const bool use_cpu = std::erase(ways, "--use_cpu") > 0;
  return test::rank_main({}, [&](Job& job) {
    const std::unique_ptr<Device> device = open_device(choose_device(job, use_cpu));
    if (!use_cpu && dlopen("libtorch_cuda.so", RTLD_NOW | RTLD_GLOBAL) == nullptr)
      throw Error("{}", dlerror());
    const std::unique_ptr<Communicator> communicator = connect(job, *device);
    for (const std::string& way : ways)
      test::print_combined(job, test::reduce(job, *device, *communicator, way));
  });
}
