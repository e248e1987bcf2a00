#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/unit/report/reported_run.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

std::vector<fs::path> files_in(const fs::path& folder) { return {fs::directory_iterator(folder), {}}; }

// Formats steps and values as "1:99.0 2:98.0".
std::string series(const json& points) {
  std::string text;
  for (const json& point : points) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : " ", point[0].get<int>(), point[1].get<std::string>());
  }
  return text;
}

TEST_CASE_METHOD(ReportedRun,
                 "TensorBoard and a CSV reader find each step once, wherever the run was interrupted") {
  flags.tensorboard = flags.csv = true;
  flags.run_name = "../first try";
  eval_steps = 2;
  before_step = [](const Console&, StepRecord& record) {
    if (record.step == 1) record.grad_norm = INFINITY;
    record.loss_scale = 65536;
  };
  start(0, 5);
  start(2, 5);
  const fs::path events = out / "runs/.._first try";
  for (const fs::path& log : {files_in(events).at(0), out / "metrics.csv"})
    fs::resize_file(log, fs::file_size(log) - 3);
  more_scores = {{"accuracy", 0.5}};
  start(4, 6);
  start(6, 6);

  const json tags = json::parse(oracle({"scalars", out})).at(0).at("runs/.._first try");
  CHECK(series(tags.at("train/loss")) == "1:99.0 2:98.0 3:97.0 4:96.0 5:95.0 6:94.0");
  CHECK(series(tags.at("eval/loss")) == "0:200.0 2:198.0 4:196.0 6:194.0");
  CHECK(series(tags.at("eval/accuracy")) == "6:0.5");
  CHECK(series(tags.at("train/grad_norm")).starts_with("1:inf 2:1.5"));
  CHECK(series(tags.at("train/tokens_per_second")).starts_with("1:100.0 2:2000.0 3:100.0"));
  for (const char* tag :
       {"train/learning_rate", "train/epoch", "train/mfu", "train/loss_scale", "train/memory_bytes"}) {
    CHECK(tags.at(tag).size() == 6);
  }
  CHECK(files_in(events).size() == 1);
  CHECK(oracle({"column", out / "metrics.csv", "loss"}) == "1:99 2:98 3:97 4:96 5:95 6:94");
  CHECK(contents(out / "eval.csv") ==
        "step,epoch,loss,accuracy\n0,0,200,\n2,0.5,198,\n4,1,196,\n6,1.5,194,0.5\n");
}

TEST_CASE_METHOD(ReportedRun,
                 "a new run replaces its folder's logs, and keeps other runs' logs in a shared folder") {
  flags.tensorboard = flags.csv = true;
  flags.logging_dir = scratch / "logs/job/";
  settings.monitors = {.tensorboard_folder = scratch / "logs/./job", .csv_folder = scratch / "tables"};
  eval_steps = 3;
  start(0, 6);
  eval_steps = 0;
  start(0, 2);
  CHECK(oracle({"column", out / "metrics.csv", "epoch"}) == "1:0.25 2:0.5");
  CHECK_FALSE(fs::exists(out / "eval.csv"));
  const std::string id = json::parse(contents(out / "report.json")).at("id");
  CHECK(contents(scratch / ("tables/metrics-" + id + ".csv")) == contents(out / "metrics.csv"));
  out = scratch / "other";
  fs::create_directory(out);
  start(0, 1);
  CHECK(files_in(scratch / "logs/job").size() == 2);
  CHECK(json::parse(oracle({"scalars", scratch / "logs"})).at(0).at("job").at("train/loss").size() == 3);
  CHECK(contents(scratch / ("tables/metrics-" + id + ".csv")) == contents(scratch / "out/metrics.csv"));
}

TEST_CASE_METHOD(ReportedRun, "a run keeps its id when it resumes or is requeued, and only then") {
  flags.tensorboard = true;
  const auto id_after = [&](int64_t done) {
    start(done, done + 1);
    return json::parse(contents(out / "report.json")).at("id").get<std::string>();
  };
  set("SLURM_JOB_ID", "7");
  const std::string first = id_after(0);
  const std::string second = id_after(0);
  CHECK(second != first);
  set("SLURM_RESTART_COUNT", "1");
  CHECK(id_after(0) == second);
  set("SLURM_JOB_ID", "8");
  CHECK(id_after(1) == second);
  set("SLURM_JOB_ID", "9");
  CHECK(id_after(0) != second);
  scratch.write("out/report.json", GENERATE(R"({"id": "../../x"})", "[1", "7"));
  CHECK(id_after(1).size() == 12);
}

TEST_CASE_METHOD(ReportedRun, "a monitor that fails gets one note, and the run and the others go on") {
  flags.tensorboard = flags.csv = true;
  SECTION("at the start") { flags.logging_dir = scratch.write("file", "") + "/logs"; }
  SECTION("later") {
    before_step = [&](const Console&, const StepRecord& record) {
      if (record.step == 3) fs::remove_all(out / "runs");
    };
  }
  const std::string printed = start(0, 6);
  CHECK_THAT(printed, has("strain: going on without TensorBoard: " + scratch.path().string()) &&
                          has("trained 6 steps"));
  CHECK(printed.find("going on") == printed.rfind("going on"));
  CHECK(oracle({"column", out / "metrics.csv", "loss"}) == "1:99 2:98 3:97 4:96 5:95 6:94");
}

TEST_CASE_METHOD(ReportedRun, "a CSV file that someone else has rewritten is left alone") {
  flags.csv = true;
  start(0, 2);
  scratch.write("out/metrics.csv", "step;loss\r\n1;99\r\n");
  CHECK_THAT(start(2, 3), has("going on without CSV") && has("metrics.csv: its first line"));
  CHECK(contents(out / "metrics.csv") == "step;loss\r\n1;99\r\n");
}

TEST_CASE_METHOD(ReportedRun, "a flag for a monitor that is off gets a note") {
  flags = {.csv = true, .run_name = "a", .logging_dir = "b", .project = "c"};
  CHECK_THAT(start(0, 1), has("--run_name has no effect") && has("--logging_dir has no effect") &&
                              has("--project has no effect"));
}

TEST_CASE_METHOD(ReportedRun, "runs that share a logging folder each get a subfolder") {
  flags.tensorboard = true;
  for (const auto& [folder, name] : {std::pair{"logs", "a"}, {"logs", "b"}, {"logs/c", "c"}}) {
    flags.logging_dir = scratch / folder;
    flags.run_name = name;
    CHECK_THAT(start(0, 1), has("TensorBoard: " + scratch / "logs/" + name + '\n'));
  }
}

}  // namespace
}  // namespace strain::test
