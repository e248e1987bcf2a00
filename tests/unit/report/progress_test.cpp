#include <algorithm>
#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/unit/report/reported_run.h"
#include "trainer/report/hardware.h"

namespace strain::test {
namespace {

using nlohmann::json;

// Returns what a terminal shows after it has received these bytes.
std::string screen_of(std::string_view printed) {
  std::string screen;
  std::string line;
  for (size_t column = 0; !printed.empty(); printed.remove_prefix(1)) {
    if (printed.starts_with("\x1b[K")) {
      line.resize(column);
      printed.remove_prefix(2);
    } else if (printed.front() == '\r') {
      column = 0;
    } else if (printed.front() == '\n') {
      screen += std::exchange(line, "") + '\n';
    } else {
      line.replace(column++, 1, 1, printed.front());
    }
  }
  return screen + line;
}

TEST_CASE_METHOD(ReportedRun, "a job's output gets a line for each logged step, the first and the last") {
  logging_steps = 4;
  eval_steps = 6;
  more_scores = {{"accuracy", 0.25}};
  CHECK(start(0, 6) ==
        "held-out loss 200.0000, accuracy 0.2500 before training\n"
        "step 1/6  epoch 0.25  loss 99.0000  lr 1.00e-04  grad norm 1.500  100 tokens/s  MFU 2.0%  "
        "memory 12.5 GiB  0:50 left\n"
        "step 4/6  epoch 1.00  loss 96.0000  lr 1.00e-04  grad norm 1.500  348 tokens/s  MFU 7.0%  "
        "memory 12.5 GiB  0:01 left\n"
        "step 6/6  epoch 1.50  loss 94.0000  lr 1.00e-04  grad norm 1.500  2000 tokens/s  MFU 40.0%  "
        "memory 12.5 GiB  0:00 left\n"
        "held-out loss 194.0000, accuracy 0.2500 after step 6\n"
        "trained 6 steps (1.50 epochs, 6000 tokens) in 0:13, mean loss 96.5000\n"
        "speed   2.9 examples/s, 480 tokens/s, MFU 9.6%\n"
        "memory  peak 12.5 GiB on the first rank's GPU\n"
        "the model is in " +
            out.string() + "\n");
}

TEST_CASE_METHOD(ReportedRun, "between logged steps there is a line every half minute, also after a resume") {
  total_steps = 10'000;
  logging_steps = 500;
  start(0, 1000);
  const std::string printed = start(1000, 1130);
  CHECK(std::ranges::count(printed, '\n') == 3);
  CHECK_THAT(printed, has("step  1001/10000") && has("step  1061/10000") && has("2000 tokens/s") &&
                          has("1:14:00 left"));
}

TEST_CASE_METHOD(ReportedRun, "on the CPU no MFU is shown, and the memory is that of the process") {
  gpu = "";
  const std::vector<char> held(64 << 20, 1);
  CHECK_THAT(start(0, 6), !has("MFU") && has("iB in the first rank's process"));
  CHECK(memory_bytes(*open_host_device()) > std::ssize(held));
}

TEST_CASE_METHOD(ReportedRun,
                 "a terminal gets a progress bar that stays below other output and is removed at the end") {
  terminal_width = 100;
  logging_steps = 2;
  before_step = [](const Console& console, const StepRecord& record) {
    if (record.step == 4) console.note("short");
  };
  const std::string printed = start(0, 6);
  CHECK_THAT(printed, has(" 50% [#####.....] 3/6  0:02 left  loss 97.0000  2000 tokens/s  MFU 40.0%  "
                          "12.5 GiB  epoch 0.75\x1b[K"));
  CHECK_THAT(screen_of(printed), has("0:02 left\nstrain: short\nstep 4/6") && !has("[#") && !has("step 1/6"));
  CHECK(screen_of(start(0, 1)).empty());
  SECTION("unless it is turned off") { flags.disable_tqdm = true; }
  SECTION("or cannot redraw") { set("TERM", "dumb"); }
  CHECK_THAT(start(0, 6), !has("\x1b") && has("step 1/6"));
}

TEST_CASE("a bar never wraps") {
  const Progress progress{{.step = 123456, .loss = 1e30}, 1'000'000, {1e9, 0.5}, int64_t{1} << 40, 1e7};
  for (int columns = 1; columns < 250; ++columns)
    CHECK(std::ssize(progress_bar(progress, columns)) < columns);
}

TEST_CASE("the peak FLOPS depend on the GPU's full name and the precision") {
  CHECK(peak_flops("NVIDIA H100 80GB HBM3 at 0000:18:00.0", DType::kBf16, false) == 989e12);
  CHECK(peak_flops("NVIDIA H100 PCIe", DType::kFp16, false) == 756e12);
  CHECK(peak_flops("NVIDIA A100 80GB PCIe", DType::kFp32, true) == 156e12);
  CHECK(peak_flops("NVIDIA A10", DType::kBf16, true) == 125e12);
  CHECK(peak_flops("Tesla V100-PCIE-32GB", DType::kFp32, true) == 14e12);
  for (const char* unknown : {"cpu", "NVIDIA RTX A1000", "NVIDIA A100-SXM4-40GB MIG 1g.5gb", "Tesla T4"}) {
    CHECK_FALSE(peak_flops(unknown, DType::kBf16, false));
  }
}

TEST_CASE_METHOD(ReportedRun,
                 "the results files use transformers' keys, and include the steps before a resume") {
  eval_steps = 3;
  more_scores = {{"perplexity", 7}, {"rouge1", 40}};
  start(0, 2);
  start(2, 6);
  const json train{{"epoch", 1.5},
                   {"num_input_tokens_seen", 6000},
                   {"skipped_steps", 0},
                   {"total_flos", 748.8e12},
                   {"train_loss", 96.5},
                   {"train_runtime", 22},
                   {"train_samples", 24},
                   {"train_samples_per_second", 36 / 22.0},
                   {"train_steps_per_second", 6 / 22.0},
                   {"train_tokens_per_second", 6000 / 22.0}};
  json all{{"epoch", 1.5},
           {"eval_loss", 194},
           {"perplexity", 7},
           {"eval_rouge1", 40},
           {"eval_samples", 10},
           {"eval_runtime", 2},
           {"eval_samples_per_second", 5}};
  CHECK(json::parse(contents(out / "train_results.json")) == train);
  CHECK(json::parse(contents(out / "eval_results.json")) == all);
  all.update(train);
  CHECK(json::parse(contents(out / "all_results.json")) == all);
}

}  // namespace
}  // namespace strain::test
