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

Samples watch_run(const Site& site, const Command& flags) {
  const std::string pid_file = site.write("pid", "");
  auto training = std::async(std::launch::async, [&] {
    run_ok(Command{"bash", "-c", R"(printf %s $$ >"$0" && exec "$@")", pid_file} + site.train(flags));
  });
  Samples samples;
  while (training.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    std::ifstream metrics(site / "out/metrics.jsonl"), sizes("/proc/" + contents(pid_file) + "/statm");
    const int64_t steps = std::count(std::istreambuf_iterator<char>(metrics), {}, '\n');
    if (double mapped_pages = 0, resident_pages = 0; sizes >> mapped_pages >> resident_pages) {
      samples.emplace(steps, resident_pages * getpagesize() / (1 << 20));
    }
  }
  training.get();
  return samples;
}

// The free memory that malloc holds wanders by several MiB as oneDNN replaces its compiled products.
double median_of_500_steps(const Samples& samples, int64_t first) {
  std::vector<double> sizes;
  for (const auto& [steps, size] : samples) {
    if (steps >= first && steps < first + 500) sizes.push_back(size);
  }
  REQUIRE_FALSE(sizes.empty());
  std::ranges::sort(sizes);
  return sizes[sizes.size() / 2];
}

TEST_CASE("memory stays flat over 1000 steps of varying lengths", "[full]") {
  const Site site(nlohmann::json{{"dropout_rate", 0.1}});
  const Command settings =
      GENERATE(Command{"--zero_stage=2", "--offload=cpu", "--bf16"},
               Command{"--zero_stage=3", "--offload=nvme", "--fp16", "--gradient_checkpointing"});
  const Samples samples = watch_run(
      site, settings + Command{"--use_cpu", "--no_shuffle=false", "--save_steps=50", "--max_steps=2000"});
  const double early = median_of_500_steps(samples, 500), late = median_of_500_steps(samples, 1500);
  fmt::print("{:.1f} MiB from step 500, {:.1f} from step 1500\n", early, late);
  // Two huge pages, since a later batch may be the longest yet.
  CHECK(late < early + 4);
}

}  // namespace
}  // namespace strain::test
