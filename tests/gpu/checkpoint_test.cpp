// Checks the GPU work of saving and resuming, in the dry run's trace.
#include <fmt/core.h>

#include "tests/checkpoint/runs.h"
#include "tests/gpu/ordering.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

constexpr int kRanks = 2;

// Returns a trace for each rank.
std::vector<Trace> traces_of(const Runs& runs, const std::string& output, const Command& flags) {
  const std::string preload =
      fmt::format("LD_PRELOAD={0}/dry_cuda.so:{0}/dry_aten.so", (build_dir() / "tests/lib").string());
  runs.train_ok(kRanks, output, Command{"--use_cpu=false"} + flags,
                {"sh", "-c", R"(DRY_CUDA_TRACE="$0$PMIX_RANK" exec env "$@")", runs / "trace", preload});
  std::vector<Trace> traces(kRanks);
  for (int rank = 0; rank < kRanks; ++rank)
    traces[rank] = parse_trace(contents(runs / fmt::format("trace{}", rank)));
  return traces;
}

std::vector<std::string> collectives(const Trace& trace) {
  std::vector<std::string> names;
  for (const Call& call : trace) {
    if (call.kind == "collective") names.push_back(fmt::format("{} from thread {}", call.name, call.thread));
  }
  return names;
}

// Returns how often the training thread waits for the device in each step. A step ends with its all-reduce.
std::vector<int> waits_by_step(const Trace& trace) {
  std::vector<int> waits{0};
  for (auto call = trace.begin(); call != trace.end(); ++call) {
    if (call->kind == "block" && call->thread == 0) ++waits.back();
    if (is_sum_for_host(trace, call)) waits.push_back(0);
  }
  return {waits.begin() + 1, waits.end() - 1};
}

void check(const Command& engine, bool in_background) {
  CAPTURE(engine, in_background);
  const Runs runs;
  const Command flags =
      engine + Command{"--save_steps=2", fmt::format("--save_in_background={}", in_background)};
  const auto plain = traces_of(runs, "plain", engine + Command{"--max_steps=5", "--save_strategy=no"});
  const auto saving = traces_of(runs, "out", flags + Command{"--max_steps=5"});
  const auto resuming = traces_of(runs, "out", flags + Command{"--max_steps=10"});
  CHECK(runs.checkpoints("out") == std::vector<int64_t>{2, 4, 5, 6, 8, 10});
  for (int rank = 0; rank < kRanks; ++rank) {
    CAPTURE(rank);
    for (const Trace* trace : {&saving[rank], &resuming[rank]}) {
      CHECK_THAT(first_race(*trace), Catch::Matchers::Equals(""));
      CHECK(collectives(*trace) == collectives(plain[0]));
      // Four steps follow the first, and then the pass that checks the last weights.
      if (in_background) CHECK(waits_by_step(*trace) == std::vector(4 + 1, 1));
    }
  }
}

TEST_CASE("saving and resuming order their streams, and add no collective and no wait") {
  check({"--zero_stage=2", "--bf16"}, true);
}

TEST_CASE("saves with offload, and direct saves, order their streams and add no collective", "[full]") {
  check({"--zero_stage=3"}, false);
  check({"--zero_stage=3", "--offload=cpu", "--fp16"}, true);
  check({"--zero_stage=1", "--offload=nvme", "--bf16"}, false);
}

}  // namespace
}  // namespace strain::test
