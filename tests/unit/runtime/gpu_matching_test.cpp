#include "fabric/gpu_matching.h"

#include <random>

#include "tests/support/catch.h"

namespace strain::test {
namespace {

// Each list has a letter for each GPU that one task sees. The result has the letter of the GPU that each task
// takes, or "-".
std::string gpus_taken(const std::vector<std::string>& lists) {
  GpuMatching::Views views(lists.size());
  for (size_t task = 0; task < lists.size(); ++task) {
    for (const char gpu : lists[task]) views[task].emplace_back(1, gpu);
  }
  std::string taken;
  for (const auto& index : GpuMatching::of(views)) taken += index ? lists[taken.size()].at(*index) : '-';
  return taken;
}

// Searches all assignments for one that gives each task a GPU of its own.
bool each_can_have_one(const std::vector<std::string>& lists, const std::string& taken = "") {
  if (taken.size() == lists.size()) return true;
  return std::ranges::any_of(lists[taken.size()], [&](char gpu) {
    return taken.find(gpu) == std::string::npos && each_can_have_one(lists, taken + gpu);
  });
}

}  // namespace

TEST_CASE("ranks that see all of their node's GPUs take them in order, and one that sees one takes it") {
  CHECK(gpus_taken({"abcd", "abcd", "abcd"}) == "abc");
  CHECK(gpus_taken({"ab", "yz", "ab", "yz"}) == "aybz");
  CHECK(gpus_taken({"d", "a", "c"}) == "dac");
}

TEST_CASE("ranks that see some of the same GPUs take different ones") {
  CHECK(gpus_taken({"cd", "ab", "cd", "ab"}) == "cadb");
  CHECK(gpus_taken({"ab", "bc", "a"}) == "bca");
}

TEST_CASE("a rank goes without a GPU only where there are too few") {
  CHECK(gpus_taken({"ab", "ab", "ab", "", "c"}) == "ab--c");
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<std::string> lists(1 + random() % 5);
    for (std::string& list : lists) {
      std::ranges::copy_if(std::string_view("abcde"), std::back_inserter(list),
                           [&](char) { return random() % 5 < 2; });
    }
    std::string taken = gpus_taken(lists);
    CAPTURE(lists, taken);
    CHECK((std::erase(taken, '-') == 0) == each_can_have_one(lists));
    CHECK(std::set(taken.begin(), taken.end()).size() == taken.size());
  }
}

}  // namespace strain::test
