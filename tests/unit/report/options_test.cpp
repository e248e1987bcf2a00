#include "tests/support/catch.h"
#include "tests/unit/config/command.h"

namespace strain::test {
namespace {

TEST_CASE("the flag --report_to takes a list, separate words, all and none") {
  const auto monitors = [](const std::string& words) {
    const ReportFlags report = train(words).report;
    return std::string(report.tensorboard ? "t" : "") + (report.csv ? "c" : "") + (report.wandb ? "w" : "");
  };
  CHECK(monitors("--seed 1").empty());
  CHECK(monitors("--report_to tensorboard,csv") == "tc");
  CHECK(monitors("--report_to wandb TensorBoard --seed 1") == "tw");
  CHECK(monitors("--report-to=csv, --report_to wandb") == "cw");
  CHECK(monitors("--report_to all") == "tcw");
  CHECK(monitors("--report_to all --report_to none").empty());
  CHECK_THROWS_WITH(monitors("--report_to csv,mlflow"), has("--report_to mlflow is not supported"));
  CHECK_THROWS_WITH(monitors("--report_to tensorbored"), has("Make it tensorboard, csv, wandb, all or none"));
  CHECK_THROWS_WITH(monitors("--report_to="), has("is a shell variable unset?"));
  const ReportFlags report = train("--run_name a --logging_dir b --project c --disable_tqdm").report;
  CHECK(report.run_name + report.logging_dir + report.project == "abc");
  CHECK(report.disable_tqdm);
}

TEST_CASE("the configuration's monitor sections write to the same folders as in DeepSpeed") {
  const Settings on = configured(R"({
    "tensorboard": {"enabled": true, "output_path": "logs/", "job_name": "try"},
    "csv_monitor": {"enabled": true},
    "wandb": {"enabled": true, "project": "p", "team": "t", "group": null},
    "comet": {"enabled": true}})");
  CHECK(on.monitors.tensorboard_folder == "logs/try");
  CHECK(on.monitors.csv_folder == "DeepSpeedJobName");
  CHECK(on.monitors.wandb);
  CHECK(on.monitors.wandb_project + on.monitors.wandb_team + on.monitors.wandb_group == "pt");
  CHECK_THAT(lines(on.notes),
             has("used: tensorboard.{enabled, output_path, job_name}") && has("does not report to Comet"));

  const Settings off = configured(
      R"({"tensorboard": {"enabled": false, "job_name": "x", "output_pth": "y"}, "wandb": {"project": "p"}})");
  CHECK(off.monitors.tensorboard_folder.empty());
  CHECK_FALSE(off.monitors.wandb);
  CHECK_THAT(lines(off.notes), has("without effect here: tensorboard.job_name, wandb.project") &&
                                   has("Did you mean output_path?"));
  CHECK_THROWS_WITH(configured(R"({"wandb": {"enabled": "sure"}})"),
                    has("wandb.enabled") && has("true or false"));
}

}  // namespace
}  // namespace strain::test
