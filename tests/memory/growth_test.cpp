// Tests that memory does not grow over a long run, with malloc configured as it is for users. The test
// compares two phases of one process, because two identical processes differ by several MiB.
#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <future>
#include <iterator>
#include <map>

#include "tests/memory/workspace.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

struct Memory {
  double resident_mib = 0;
  double peak_mib = 0;  // the kernel's high-water mark, which misses no peak between two samples
};

using Samples = std::multimap<int64_t, Memory>;  // keyed by the number of finished steps

// Returns zeros if the process is not running.
Memory memory_of(const std::string& pid) {
  Memory memory;
  std::ifstream status("/proc/" + pid + "/status");
  for (std::string name, value; status >> name && std::getline(status, value);) {
    if (name == "VmRSS:") memory.resident_mib = std::stod(value) / 1024;
    if (name == "VmHWM:") memory.peak_mib = std::stod(value) / 1024;
  }
  return memory;
}

Samples watch_run(const Workspace& workspace, const Command& training) {
  const std::string pid_file = workspace.write("pid", "");
  auto running = std::async(std::launch::async, [&] {
    run_ok(Command{"bash", "-c", R"(printf %s $$ >"$0" && exec "$@")", pid_file} + training,
           {.deadline = std::chrono::minutes(14)});
  });
  Samples samples;
  while (running.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    std::ifstream metrics(workspace / "out/metrics.jsonl");
    const int64_t steps = std::count(std::istreambuf_iterator<char>(metrics), {}, '\n');
    if (const Memory memory = memory_of(contents(pid_file)); memory.resident_mib > 0)
      samples.emplace(steps, memory);
  }
  running.get();
  return samples;
}

// Returns the median resident size over the 100 steps from `first`, and the peak up to their end.
Memory over_100_steps(const Samples& samples, int64_t first) {
  std::vector<double> sizes;
  double peak_mib = 0;
  for (const auto& [steps, memory] : samples) {
    if (steps < first || steps >= first + 100) continue;
    sizes.push_back(memory.resident_mib);
    peak_mib = std::max(peak_mib, memory.peak_mib);
  }
  REQUIRE_FALSE(sizes.empty());
  std::ranges::sort(sizes);
  return {sizes[sizes.size() / 2], peak_mib};
}

TEST_CASE("memory and its peaks stay flat over 1000 steps of varying lengths", "[full]") {
  const Workspace workspace(nlohmann::json{{"dropout_rate", 0.1}});
  const Command settings =
      GENERATE(Command{"--zero_stage=2", "--offload=cpu", "--bf16"},
               Command{"--zero_stage=3", "--offload=nvme", "--fp16", "--recompute_layers=99"});
  const Command flags{"--use_cpu", "--no_shuffle=false", "--save_steps=50", "--max_steps=1100"};
  const Samples samples = watch_run(workspace, workspace.train(settings + flags));
  const Memory early = over_100_steps(samples, 100), late = over_100_steps(samples, 1000);
  fmt::print("{:.1f} MiB (peak {:.1f}) after 100 steps, {:.1f} (peak {:.1f}) after 1000\n",
             early.resident_mib, early.peak_mib, late.resident_mib, late.peak_mib);
  // A later batch may be the longest so far, so the tensor heap may take two more huge pages.
  constexpr double kAllowedMib = 4;
  CHECK(late.resident_mib < early.resident_mib + kAllowedMib);
  CHECK(late.peak_mib < early.peak_mib + kAllowedMib);
}

}  // namespace
}  // namespace strain::test
