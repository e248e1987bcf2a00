#include <algorithm>
#include <array>

#include "trainer/config/values.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

// Handles one value of --report_to, which may list several monitors with commas or spaces between them.
void add_monitors(Arguments& arguments, const Given& given) {
  ReportFlags& report = arguments.train.report;
  std::string words = ascii_lower_case(given.text);
  std::ranges::replace(words, ',', ' ');
  if (trimmed(words).empty())
    reject(given, "tensorboard, csv, wandb, all or none; is a shell variable unset?");
  for (const std::string& word : split(words)) {
    if (word.empty()) continue;
    choice(
        {given.flag, word}, "tensorboard csv wandb all none",
        "azure_ml clearml codecarbon comet_ml dagshub dvclive flyte kubeflow mlflow neptune swanlab trackio");
    const auto is_on = [&](bool was_on, const char* name) {
      return word != "none" && (was_on || word == name || word == "all");
    };
    report.tensorboard = is_on(report.tensorboard, "tensorboard");
    report.csv = is_on(report.csv, "csv");
    report.wandb = is_on(report.wandb, "wandb");
  }
}

// clang-format off
constexpr std::array kReportOptions = std::to_array<Option>({
  {"logging_steps", "N", kTrain, "Output", "Steps between log lines, or a fraction of all steps [500]",
   SET(train.report.logging_steps, interval(given))},
  {"logging_first_step", "", kTrain, "Output", "Log the first step too",
   SET(train.report.logging_first_step, boolean(given))},
  {"disable_tqdm", "", kTrain, "Output", "Print lines instead of a progress bar, even on a terminal",
   SET(train.report.disable_tqdm, boolean(given))},
  {"report_to", "NAME...", kTrain, "Output", "Where to send metrics: tensorboard, csv, wandb, all or none [none]", add_monitors},
  {"run_name", "NAME", kTrain, "Output", "The run's name in TensorBoard and wandb",
   SET(train.report.run_name, given.text)},
  {"logging_dir", "DIR", kTrain, "Output", "The folder for TensorBoard's event file [runs/ in the output folder]",
   SET(train.report.logging_dir, name(given))},
  {"project", "NAME", kTrain, "Output", "The wandb project [$WANDB_PROJECT, or huggingface]",
   SET(train.report.project, name(given))},
});
// clang-format on

}  // namespace

std::span<const Option> report_options() { return kReportOptions; }

}  // namespace strain::config
