// Memory over a long run. One process is watched, since the peaks of two alike differ by several MiB.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <future>
#include <iterator>
#include <map>

#include "tests/memory/site.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using Samples = std::multimap<int64_t, double>;  // resident MiB, by the steps done

Samples watch_run(const Site& site, const Command& training) {
  const std::string pid_file = site.write("pid", "");
  auto running = std::async(std::launch::async, [&] {
    run_ok(Command{"bash", "-c", R"(printf %s $$ >"$0" && exec "$@")", pid_file} + training);
  });
  Samples samples;
  while (running.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    std::ifstream metrics(site / "out/metrics.jsonl"), sizes("/proc/" + contents(pid_file) + "/statm");
    const int64_t steps = std::count(std::istreambuf_iterator<char>(metrics), {}, '\n');
    if (double mapped_pages = 0, resident_pages = 0; sizes >> mapped_pages >> resident_pages) {
      samples.emplace(steps, resident_pages * getpagesize() / (1 << 20));
    }
  }
  running.get();
  return samples;
}

double median_of_100_steps(const Samples& samples, int64_t first) {
  std::vector<double> sizes;
  for (const auto& [steps, size] : samples) {
    if (steps >= first && steps < first + 100) sizes.push_back(size);
  }
  REQUIRE_FALSE(sizes.empty());
  std::ranges::sort(sizes);
  return sizes[sizes.size() / 2];
}

TEST_CASE("memory stays flat over 1000 steps of varying lengths", "[full]") {
  const Site site(nlohmann::json{{"dropout_rate", 0.1}});
  // In bf16 oneDNN keeps replacing its compiled products. Unless malloc unmaps their blocks, the free memory
  // that it holds wanders by more than the bound.
  const auto [launch, settings] = GENERATE(table<Command, Command>({
      {Command{"env", "MALLOC_MMAP_THRESHOLD_=65536"}, {"--zero_stage=2", "--offload=cpu", "--bf16"}},
      {Command{}, {"--zero_stage=3", "--offload=nvme", "--fp16", "--gradient_checkpointing"}},
  }));
  const Command flags{"--use_cpu", "--no_shuffle=false", "--save_steps=50", "--max_steps=1100"};
  const Samples samples = watch_run(site, launch + site.train(settings + flags));
  const double early = median_of_100_steps(samples, 100), late = median_of_100_steps(samples, 1000);
  fmt::print("{:.1f} MiB after 100 steps, {:.1f} after 1000\n", early, late);
  // Two huge pages, since a later batch may be the longest yet.
  CHECK(late < early + 4);
}

}  // namespace
}  // namespace strain::test
