#include <algorithm>
#include <chrono>

#include "trainer/selftest/checks.h"
#include "trainer/selftest/collective_case.h"
#include "trainer/selftest/mirrored_buffer.h"

namespace strain::selftest {
namespace {

// Describes the mean time of one call on bf16 data.
std::string timing(Device& device, Communicator& ranks,
                   const std::function<void(std::byte* whole, int64_t shard_numel)>& issue) {
  constexpr int kRepeats = 5;
  const int64_t shard_numel = (device.is_gpu() ? 1 << 25 : 1 << 22) / ranks.size();
  const auto bytes = static_cast<double>(2 * shard_numel * ranks.size());
  MirroredBuffer zeros(device, ranks.stream(), shard_numel * ranks.size(), DType::kBf16);
  zeros.clear();
  zeros.upload();
  const auto seconds_for = [&](int calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) issue(zeros.at(0), shard_numel);
    ranks.stream().record().wait();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  seconds_for(1);  // warms up, and lines the ranks up
  const double seconds = seconds_for(kRepeats) / kRepeats;
  return fmt::format(
      "{:.0f} MiB in {:.2f} ms, {}", bytes / (1 << 20), seconds * 1e3,
      ranks.size() == 1 ? "with no other rank" : fmt::format("{:.2f} GB/s", bytes / seconds / 1e9));
}

Finding check_collective(Device& device, Communicator& ranks, void (CollectiveCase::*exercise)(),
                         const std::function<void(std::byte*, int64_t)>& issue) {
  std::string fault;
  for (const DType dtype : {DType::kBf16, DType::kFp16, DType::kFp32, DType::kFp64}) {
    // With few ranks, this size has more chunks than MPI keeps in flight at once, and a short last chunk.
    const int64_t largest = 7 * (std::min(750'000, 4'000'000 / ranks.size()) / element_bytes(dtype) + 1);
    for (const int64_t numel : std::initializer_list<int64_t>{0, 1, 2, 7, 4099, largest}) {
      CollectiveCase one{device, ranks, fault, dtype, numel, numel == largest ? 7 : 1};
      (one.*exercise)();
    }
  }
  const std::string time = timing(device, ranks, issue);
  return {fault.empty(), fault.empty() ? "exact; " + time : fault};
}

}  // namespace

std::vector<Check> collective_checks(Device& device, Communicator& ranks) {
  const auto of = [&](void (CollectiveCase::*exercise)(), auto issue) {
    return [=, &device, &ranks] { return check_collective(device, ranks, exercise, issue); };
  };
  constexpr DType kTimed = DType::kBf16;
  const auto gather = [&](std::byte* whole, int64_t numel) { ranks.all_gather(whole, numel, kTimed); };
  const auto scatter = [&](std::byte* whole, int64_t numel) {
    ranks.reduce_scatter(whole, whole + ranks.rank() * numel * element_bytes(kTimed), numel, kTimed);
  };
  const auto reduce = [&](std::byte* whole, int64_t numel) {
    ranks.all_reduce(whole, numel * ranks.size(), kTimed);
  };
  return {{"all-gather", of(&CollectiveCase::all_gather, gather)},
          {"reduce-scatter", of(&CollectiveCase::reduce_scatter, scatter)},
          {"all-reduce", of(&CollectiveCase::all_reduce, reduce)}};
}

}  // namespace strain::selftest
