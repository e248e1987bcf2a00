#pragma once

#include <map>
#include <optional>
#include <string>

#include "tests/support/files.h"
#include "tests/support/process.h"
#include "trainer/report/reporter.h"

namespace strain::test {

// Runs oracle.py, and returns what it prints.
std::string oracle(const Command& arguments);

// Feeds a Reporter made-up steps, as if two ranks trained on A100s in bf16. Step N has 1000 tokens and a loss
// of 100 - N. It takes half a second, at an MFU of 40%, except that the first step of each start takes 10
// seconds.
class ReportedRun {
 public:
  ReportedRun();
  ~ReportedRun();
  ReportedRun(const ReportedRun&) = delete;
  ReportedRun& operator=(const ReportedRun&) = delete;

  // Reports the steps after `done` up to `last`, and finishes if that is the run's last. Returns what went to
  // standard output and standard error.
  std::string start(int64_t done, int64_t last);

  // Sets an environment variable until this object is destroyed. An empty value unsets it.
  void set(const char* name, const std::string& value);

  ScratchDir scratch;
  std::filesystem::path out = scratch / "out";
  ReportFlags flags;
  Settings settings{.precision = DType::kBf16};
  std::string gpu = "NVIDIA A100-SXM4-40GB at 0000:07:00.0";  // empty for the CPU
  int64_t total_steps = 6;
  int64_t logging_steps = 1;
  int64_t eval_steps = 0;  // 0 for never. A start that resumes at such a step evaluates again.
  Scores more_scores;
  std::optional<int> terminal_width;
  std::function<void(const Console&, StepRecord&)> before_step;

 private:
  void report(int64_t done, int64_t last);

  std::map<int64_t, RunTotals> totals_;
  std::map<std::string, std::optional<std::string>> saved_;
};

}  // namespace strain::test
