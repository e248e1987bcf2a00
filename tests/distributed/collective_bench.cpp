// What the host's collectives cost rank 0 for one step of t5-small: 121 MB of bf16 in 13 units.
#include <algorithm>
#include <cstring>
#include <ctime>
#include <numeric>
#include <thread>
#include <vector>

#include "runtime/communicator.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "tests/distributed/rank_main.h"

namespace strain::test {
namespace {

constexpr int kRepeats = 11;

double now_ms(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) / 1e6;
}

// The CPU time is that of the threads beside this one.
void measure(Job& job, const char* name, int repeats, const std::function<void()>& work) {
  const auto others_ms = [] { return now_ms(CLOCK_PROCESS_CPUTIME_ID) - now_ms(CLOCK_THREAD_CPUTIME_ID); };
  std::vector<double> wall;
  std::vector<double> cpu;
  for (int i = 0; i < repeats; ++i) {
    wall.push_back(-now_ms(CLOCK_MONOTONIC));
    cpu.push_back(-others_ms());
    work();
    wall.back() += now_ms(CLOCK_MONOTONIC);
    cpu.back() += others_ms();
  }
  std::ranges::sort(wall);
  std::ranges::sort(cpu);
  if (job.self().rank != 0) return;
  fmt::print("{:34} wall {:7.2f} ms (best {:7.2f})   cpu {:6.2f} ms (best {:6.2f})\n", name,
             wall[repeats / 2], wall[0], cpu[repeats / 2], cpu[0]);
}

void run_bench(Job& job) {
  const auto host = open_host_device();
  std::unique_ptr<Communicator> ranks;
  measure(job, "connect", 1, [&] { ranks = connect(job, *host); });
  measure(job, "together", kRepeats, [&] { job.together([] {}); });

  std::vector<int64_t> unit_numels(6, 3'146'752);
  unit_numels.resize(12, 4'195'840);
  unit_numels.push_back(16'449'536);
  const int64_t bytes = 2 * std::reduce(unit_numels.begin(), unit_numels.end());
  const auto memory = host->allocate_pinned(bytes);
  std::memset(memory.get(), 0, bytes);

  const auto step = [&](bool reduce, bool compute) {
    std::byte* unit = memory.get();
    for (const int64_t numel : unit_numels) {
      const int64_t shard = numel / ranks->size();
      reduce ? ranks->reduce_scatter(unit, unit + 2 * shard * ranks->rank(), shard, DType::kBf16)
             : ranks->all_gather(unit, shard, DType::kBf16);
      unit += 2 * numel;
      for (const double end = now_ms(CLOCK_THREAD_CPUTIME_ID) + 10;
           compute && now_ms(CLOCK_THREAD_CPUTIME_ID) < end;) {
      }
    }
    ranks->stream().record().wait();
  };
  measure(job, "reduce-scatter", kRepeats, [&] { step(true, false); });
  measure(job, "all-gather", kRepeats, [&] { step(false, false); });
  measure(job, "reduce-scatter + 130 ms of compute", kRepeats, [&] { step(true, true); });
  measure(job, "all-gather + 130 ms of compute", kRepeats, [&] { step(false, true); });

  const auto all_reduce_after = [&](int delay_ms) {
    if (ranks->rank() != 0) std::this_thread::sleep_for(std::chrono::milliseconds(delay_ms));
    ranks->all_reduce(memory.get(), 4, DType::kFp64);
    ranks->stream().record().wait();
  };
  measure(job, "all-reduce of 4 values", kRepeats, [&] { all_reduce_after(0); });
  measure(job, "the same, with a peer 50 ms late", kRepeats, [&] { all_reduce_after(50); });
  measure(job, "disconnect", 1, [&] { ranks.reset(); });
}

}  // namespace
}  // namespace strain::test

int main() { return strain::test::rank_main({}, strain::test::run_bench); }
