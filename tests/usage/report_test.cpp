// Tests how figures travel, add up, and become advice, text and JSON.
#include "spank/usage/advice.h"
#include "spank/usage/json_report.h"
#include "spank/usage/text_report.h"
#include "spank/usage/units.h"
#include "spank/usage/usage_report.h"
#include "tests/usage/json_query.h"

namespace strain::test {
namespace {

using namespace spank;
using namespace spank::usage;

// A step of an hour that makes good use of everything. Tests then spoil one thing.
struct MadeUpStep {
  explicit MadeUpStep(int nodes = 2, int per_node = 2) {
    for (int rank = 0; rank < nodes * per_node; ++rank) {
      const std::string node = "n" + std::to_string(1 + rank / per_node);
      ranks.push_back({.rank = rank,
                       .step_ranks = nodes * per_node,
                       .node = node,
                       .ended = true,
                       .seconds = 3600,
                       .cpus = 8,
                       .busy_cpus = 3 + rank % 2 * 0.5,
                       .waiting_threads = 0.1,
                       .peak_memory_bytes = 30 * kGibibyte,
                       .node_cpus = 8 * per_node,
                       .cgroup_peak_bytes = 40 * kGibibyte,
                       .memory_limit_bytes = 64 * kGibibyte,
                       .traffic = {kGibibyte, 20 * kGibibyte, 900 * kGibibyte, 900 * kGibibyte}});
      gpus.push_back({.node = node,
                      .id = std::to_string(rank % per_node),
                      .rank = rank,
                      .model = "A \"GPU\\",
                      .busy_percent = 90 + rank % 2 * 4,
                      .peak_memory_bytes = (60 + rank % 2) * kGibibyte,
                      .memory_bytes = 80 * kGibibyte,
                      .energy_joules = 500 * 3600});
    }
  }

  StepUsage usage() const {
    Collector collector;
    for (const RankFigures& rank : ranks) collector.add(to_line(rank));
    for (const GpuFigures& gpu : gpus) collector.add(to_line(gpu));
    return collector.usage("12.0", succeeded);
  }

  std::string text() const { return join(text_report(usage()), "\n") + "\n"; }

  std::string advice() const {
    Words texts;
    for (const Advice& one : advise(usage())) texts.push_back(join({one.topic, one.text}, ": "));
    return join(texts, "\n");
  }

  std::vector<RankFigures> ranks;
  std::vector<GpuFigures> gpus;
  bool succeeded = true;
};

TEST_CASE("figures survive their line, and a damaged line is refused") {
  const MadeUpStep step;
  const std::string line = to_line(step.ranks[1]);
  CHECK(from_line(line) == Figures(step.ranks[1]));
  CHECK(from_line(to_line(step.gpus[1])) == Figures(step.gpus[1]));
  CHECK(from_line(to_line(GpuFigures())) == Figures(GpuFigures()));
  CHECK(from_line(to_line(GpuFigures{.problem = "a|b\n\x1b"})) == Figures(GpuFigures{.problem = "a?b??"}));
  for (const char* number : {"-1", "nan", "inf", "1e300", "x"})
    CHECK_FALSE(from_line(line.substr(0, line.rfind('|') + 1).append(number)));
  CHECK_FALSE(from_line(line.substr(0, line.rfind('|'))));
  CHECK_FALSE(from_line(line + "|1"));
  CHECK_FALSE(from_line(""));
}

TEST_CASE("a healthy step gets its figures and no advice") {
  CHECK(MadeUpStep().text() == R"(usage of step 12.0: 4 ranks on 2 nodes for 1 h 0 min
  GPUs     4 GPUs: 92% busy, peak 61.0 GiB of 80.0 GiB, 2.0 kWh
           n1  GPU 0  rank 0  90% busy  peak 60.0 GiB of 80.0 GiB  500 Wh
           n1  GPU 1  rank 1  94% busy  peak 61.0 GiB of 80.0 GiB  500 Wh
           n2  GPU 0  rank 2  90% busy  peak 60.0 GiB of 80.0 GiB  500 Wh
           n2  GPU 1  rank 3  94% busy  peak 61.0 GiB of 80.0 GiB  500 Wh
  cores    13.0 of 32 CPUs busy on average; from 3.0 for rank 0 to 3.5 for rank 3
  memory   peak 40.0 GiB on n1, 62% of the 64.0 GiB granted
  network  RDMA 1.8 TiB sent, 1.8 TiB received; TCP 2.0 GiB sent, 40.0 GiB received (whole nodes, with other jobs and file systems)
)");
}

TEST_CASE("a node's figures come from all its ranks, and later lines replace earlier ones") {
  MadeUpStep step(1, 2);
  RankFigures earlier = step.ranks[0];
  earlier.peak_memory_bytes = 1;
  step.ranks[1].seconds = 1800;
  step.ranks[1].traffic.tcp_sent_bytes = 5;
  step.ranks.insert(step.ranks.begin(), earlier);
  for (RankFigures& rank : step.ranks) rank.cgroup_peak_bytes.reset();
  const NodeUsage node = step.usage().nodes.at(0);
  CHECK(node.busy_cpus == 3 + 3.5 / 2);
  CHECK(node.traffic.tcp_sent_bytes == kGibibyte);
  CHECK(node.peak_memory_bytes == 60 * kGibibyte);
  CHECK_THAT(step.text(), has("(summed over processes)"));
}

TEST_CASE("the report says whose figures are missing") {
  MadeUpStep step;
  step.ranks.pop_back();
  step.ranks[2].ended = false;
  step.ranks[2].seconds = 125;
  step.gpus[1] = {.node = "n1", .id = "1", .problem = "GPU is lost"};
  CHECK_THAT(step.text(), has("missing  1 rank sent no figures, and the figures of 1 rank stop early (rank 2 "
                              "on n2 after 2 min 5 s)") &&
                              has("3 GPUs: 91% busy") &&
                              has("cannot measure the use of 1 GPU (1 on n1: GPU is lost)"));
  CHECK(step.advice().empty());
  CHECK(MadeUpStep(0).text() == "usage of step 12.0: no rank sent any figures\n");
}

TEST_CASE("an idle GPU gets advice that depends on whether it had a rank") {
  MadeUpStep step;
  step.gpus[3].busy_percent = 5;
  CHECK(step.advice().empty());
  step.gpus[3].busy_percent = 0;
  CHECK_THAT(step.advice(), has("idle_gpus: GPU 1 on n2 was idle") && has("LOCAL_RANK"));
  step.gpus[3].rank.reset();
  CHECK_THAT(step.advice(), has("Start one rank for each GPU"));
}

TEST_CASE("a rank is starved if its threads wait, not if they merely run") {
  MadeUpStep step;
  step.ranks[2].busy_cpus = 8;
  step.ranks[2].waiting_threads = 1;
  CHECK(step.advice().empty());
  step.ranks[2].waiting_threads = 9;
  CHECK_THAT(step.advice(), has("starved_ranks: rank 2 on n2") && has("Raise --cpus-per-task"));
  step.ranks[2].busy_cpus = 1;
  CHECK_THAT(step.advice(), has("Other processes may share") && !has("Raise"));
}

TEST_CASE("a smaller --mem is advised only if every node had room and the step ended well") {
  MadeUpStep step;
  for (RankFigures& rank : step.ranks) rank.memory_limit_bytes = 500 * kGibibyte;
  CHECK_THAT(step.advice(), has("oversized_memory") && has("500 GiB") && has("--mem=80G"));
  SECTION("one node used more") { step.ranks[3].cgroup_peak_bytes = 200 * kGibibyte; }
  SECTION("the step failed") { step.succeeded = false; }
  SECTION("a rank's figures stop early") { step.ranks[0].ended = false; }
  SECTION("little would be gained") {
    for (RankFigures& rank : step.ranks) {
      rank.memory_limit_bytes = kGibibyte;
      rank.cgroup_peak_bytes = kMebibyte;
    }
  }
  CHECK(step.advice().empty());
}

TEST_CASE("heavy TCP in both directions beside an unused adapter is taken for collectives") {
  const auto advice_for = [](const Traffic& traffic, int nodes = 2) {
    MadeUpStep step(nodes);
    for (RankFigures& rank : step.ranks) rank.traffic = traffic;
    return step.advice();
  };
  const double heavy = 900 * kGibibyte;
  CHECK_THAT(advice_for({heavy, heavy, 0, 0}), has("collectives_over_tcp") && has("2 nodes"));
  CHECK(advice_for({heavy, heavy, 0, 0}, 1).empty());
  CHECK(advice_for({heavy, heavy}).empty());
  CHECK(advice_for({heavy, heavy, heavy, heavy}).empty());
  CHECK(advice_for({kGibibyte, heavy, 0, 0}).empty());
  CHECK(advice_for({kGibibyte, kGibibyte, 0, 0}).empty());
}

TEST_CASE("a step that is short, or fails early, gets no advice") {
  MadeUpStep step;
  step.gpus[0].busy_percent = 0;
  const auto advised = [&](double seconds, bool succeeded) {
    for (RankFigures& rank : step.ranks) rank.seconds = seconds;
    step.succeeded = succeeded;
    return !step.advice().empty();
  };
  CHECK_FALSE(advised(5, true));
  CHECK(advised(60, true));
  CHECK_FALSE(advised(60, false));
  CHECK(advised(3600, false));
}

TEST_CASE("at 1,000 ranks the text stays short, and the JSON has every rank and GPU") {
  MadeUpStep step(125, 8);
  for (RankFigures& rank : step.ranks) {
    rank.waiting_threads = rank.rank == 421 ? 30 : 20;
    rank.memory_limit_bytes = 500 * kGibibyte;
    rank.traffic = {900 * kGibibyte, 900 * kGibibyte, 0, 0};
  }
  for (size_t i = 500; i < 1000; ++i) step.gpus[i].busy_percent = i == 777 ? 0 : 1;
  step.gpus[3] = {.node = "n1", .id = "3", .problem = "GPU is lost"};
  const std::string text = step.text();
  CHECK(occurrences(text, "\n") == 13);
  CHECK(text.size() < 2000);
  CHECK_THAT(text, has("the least busy are:\n           n98  GPU 1  rank 777  0% busy") &&
                       has("500 of 1000 GPUs were idle") &&
                       has("1000 ranks were starved of cores, most of all rank 421 on n53"));

  const ScratchDir files;
  const std::string json = files.write("usage.json", json_report(step.usage()));
  CHECK(json_query(json, "version, step, complete, len(nodes), len(ranks), len(gpus), len(advice)") ==
        "(1, '12.0', True, 125, 1000, 1000, 4)");
  CHECK(json_query(json, "gpus[1]") ==
        R"({'node': 'n1', 'id': '1', 'rank': 1, 'model': 'A "GPU\\', 'busy_percent': 94.0, )"
        "'peak_memory_bytes': 65498251264, 'memory_bytes': 85899345920, 'energy_joules': 1800000.0, "
        "'problem': None}");
  CHECK(json_query(json, "gpus[3]['busy_percent'], nodes[9]['node'], ranks[421]['waiting_threads']") ==
        "(None, 'n10', 30.0)");
}

TEST_CASE("quantities are written in a unit that suits them") {
  CHECK(bytes_text(1023) == "1023 B");
  CHECK(bytes_text(1536) == "1.5 KiB");
  CHECK(energy_text(3.6e9) == "1.0 MWh");
  CHECK(duration_text(59.5) == "59.5 s");
  CHECK(duration_text(3599.9) == "59 min 59 s");
  CHECK(duration_text(90'000) == "25 h 0 min");
}

TEST_CASE("the JSON file's name is expanded and checked") {
  CHECK(expand_file_name("u-%j.%s-%%j.json", "12", "3") == "u-12.3-%j.json");
  CHECK_THROWS_WITH(expand_file_name("u-%x.json", "12", "3"), has("cannot expand '%x'"));
  CHECK_THROWS_WITH(expand_file_name("u%", "12", "3"), has("cannot expand '%'"));
  const ScratchDir files;
  CHECK_NOTHROW(check_json_file(files / "u-%j.json"));
  CHECK(std::filesystem::is_empty(files.path()));
  CHECK_THROWS_WITH(check_json_file(files / "absent/u.json"), has("No such file"));
  CHECK_THROWS_WITH(check_json_file(files.path()), has("Is a directory"));
  CHECK_THROWS_WITH(check_json_file(files.write("file", "") + "/u.json"), has("Not a directory"));
}

}  // namespace
}  // namespace strain::test
