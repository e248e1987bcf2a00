// Tests the parts of the watch that do no I/O.
#include "spank/watch/diagnosis.h"

#include "spank/ending/hang_judge.h"
#include "spank/watch/nccl_ras.h"
#include "tests/support/catch.h"

using namespace strain::spank;
using namespace std::chrono_literals;

namespace {

// Returns nodes of 8 ranks each, which all wait in all_reduce.
std::vector<watch::NodeStacks> waiting_nodes(int count) {
  std::vector<watch::NodeStacks> nodes(count);
  for (int rank = 0; rank < 8 * count; ++rank) {
    watch::NodeStacks& node = nodes[rank / 8];
    node.node = "n" + std::to_string(rank / 8 + 1);
    node.answered = true;
    node.ranks.push_back({.rank = rank,
                          .state = rank % 2 == 0 ? 'R' : 'S',
                          .frames = {{"step", "train.py:9"}},
                          .wait = "all_reduce"});
  }
  return nodes;
}

void move_to(watch::RankStack& rank, const std::string& place, const std::string& wait = "") {
  rank.frames = {{"read", "/venv/lib/python3.12/site-packages/PIL/Image.py:5"}, {"load", place}};
  rank.wait = wait;
}

}  // namespace

TEST_CASE("the odd rank comes first, and its node is blamed") {
  auto nodes = waiting_nodes(4);
  CHECK(watch::diagnose(nodes, 8).summary == "all 32 ranks wait in all_reduce at train.py:9");
  CHECK(watch::diagnose(nodes, 8).blamed_node.empty());

  move_to(nodes[2].ranks[1], "/home/me/dataset.py:88");
  watch::Diagnosis diagnosis = watch::diagnose(nodes, 8);
  CHECK(diagnosis.summary == "rank 17 on n3 is in dataset.py:88; the other 31 wait in all_reduce");
  CHECK(diagnosis.details.starts_with("\nrank 17 on n3 (process 0):\n    read (PIL/Image.py:5)\n"));
  CHECK(diagnosis.blamed_node == "n3");

  move_to(nodes[2].ranks[1], "eval.py:3", "barrier");
  diagnosis = watch::diagnose(nodes, 8);
  CHECK(diagnosis.summary ==
        "rank 17 on n3 waits in barrier at eval.py:3; the other 31 wait in all_reduce at train.py:9");
  CHECK(diagnosis.blamed_node == "n3");

  move_to(nodes[0].ranks[0], "eval.py:3", "barrier");
  CHECK(watch::diagnose(nodes, 8).blamed_node.empty());
  nodes[3].ranks[7].state = 'T';
  CHECK(watch::diagnose(nodes, 8).blamed_node == "n4");
  nodes[1] = {.node = "n2"};
  CHECK(watch::diagnose(nodes, 8).blamed_node == "n2");
}

TEST_CASE("a diagnosis of a thousand ranks in many places stays short") {
  auto nodes = waiting_nodes(125);
  for (int i = 0; i < 100; ++i) move_to(nodes[i].ranks[0], "data.py:" + std::to_string(i));
  const watch::Diagnosis diagnosis = watch::diagnose(nodes, 8);
  CHECK(diagnosis.summary.size() < 250);
  CHECK_THAT(diagnosis.summary, strain::test::has(" on 125 nodes wait in all_reduce; 98 more are elsewhere"));
  CHECK(strain::test::occurrences(diagnosis.details, "(process ") == 8);
  CHECK_THAT(diagnosis.details, strain::test::has("Not shown: 93 more stacks."));
}

TEST_CASE("a native stack is a wait only if its innermost call is") {
  const auto wait_in = [](const std::string& frames) {
    return watch::native_wait(
        watch::parse_dump("Thread 7 (active)\n" + frames + "    <module> (a.py:1)\n", 7).at(0).frames);
  };
  CHECK(wait_in("    0x7f01 (libcuda.so.1)\n    cudaMemcpyAsync (libcudart.so.13)\n    at::item "
                "(libtorch_cpu.so)\n") == "cudaMemcpyAsync");
  CHECK(wait_in("    sched_yield (libc.so.6)\n    0x7f01 (/lib/libnccl.so.2)\n") == "libnccl.so.2");
  CHECK(wait_in("    torch::autograd::ReadyQueue::pop (libtorch_cpu.so)\n") == "backward");
  CHECK(wait_in("    0x7f01 ([vdso])\n    clock_gettime (libc.so.6)\n    0x1 (?)\n") == watch::kPollsClock);
  CHECK(wait_in("    sgemm (libtorch_cpu.so)\n").empty());
  CHECK(wait_in("    callback (a.py:5)\n    MPI_Allreduce (libmpi.so.40)\n").empty());
}

TEST_CASE("NCCL's verdict is its errors and warnings") {
  CHECK(watch::nccl_verdict("OK\nJob summary\n===========\n").empty());
  const std::string clean = "OK\nErrors\n======\n\nWarnings\n========\n\n";
  CHECK(watch::nccl_verdict(clean) == Words{"no errors and no warnings"});
  std::string long_report = clean;
  for (int line = 0; line < 30; ++line) long_report += "DEAD\n";
  CHECK(watch::nccl_verdict(long_report).back() == "and 6 more lines, which ncclras prints");
}

TEST_CASE("the judge gives no verdict while any node may be working") {
  const Clock::time_point start = Clock::now();
  HangJudge judge(60s);
  judge.join(0, "n1", start);
  judge.join(1, "n2", start);
  judge.hear(0, "waiting", start + 59s);
  CHECK_FALSE(judge.suspects_hang(start + 59s));
  REQUIRE(judge.suspects_hang(start + 61s));
  CHECK(judge.ask_for_stacks(start + 61s) == "stacks 1");
  CHECK_FALSE(judge.ask_for_stacks(start + 61s));

  SECTION("the silent node turns out to work") {
    judge.hear(0, "complete 1", start + 62s);
    judge.hear(1, "working", start + 63s);
    CHECK_FALSE(judge.take_verdict(start + 100s));
  }
  SECTION("the whole job is suspended") { CHECK_FALSE(judge.take_verdict(start + 100s)); }
  SECTION("the node stays silent") {
    judge.hear(0, "complete 1", start + 62s);
    CHECK_FALSE(judge.take_verdict(start + 63s));
    CHECK(judge.take_verdict(start + 100s).value().summary ==
          "no progress for 60 seconds: n2 does not answer");
  }
}
