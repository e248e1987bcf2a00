#include "trainer/report/monitors.h"

#include <algorithm>

#include "posix/environment.h"
#include "trainer/report/csv_files.h"
#include "trainer/report/event_file.h"
#include "trainer/report/run_identity.h"
#include "trainer/report/wandb.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

std::string first_not_empty(std::initializer_list<std::string> choices) {
  const auto* found =
      std::ranges::find_if(choices, [](const std::string& choice) { return !choice.empty(); });
  return found == choices.end() ? "" : *found;
}

// TensorBoard names a run after its folder, so runs that share a --logging_dir each get one below it.
fs::path events_folder(const ReportFlags& flags, const fs::path& output_dir) {
  fs::path folder = first_not_empty(
      {flags.logging_dir, environment_variable("TENSORBOARD_LOGGING_DIR"), output_dir / "runs"});
  std::string name = flags.run_name;
  std::ranges::replace(name, '/', '_');
  const bool ends_with_run_name =
      folder != output_dir / "runs" && (folder / "").parent_path().filename() == name;
  return ends_with_run_name || name.find_first_not_of('.') == std::string::npos ? folder : folder / name;
}

bool is_same_folder(const fs::path& first, const fs::path& second) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(first) / "", ignored) / "" ==
         fs::weakly_canonical(fs::absolute(second) / "", ignored) / "";
}

WandbRun wandb_run(const ReportFlags& flags, const MonitorSettings& settings, const fs::path& events) {
  // The default project is "huggingface" in transformers, and "deepspeed" in DeepSpeed.
  return {.project =
              first_not_empty({flags.project, settings.wandb_project, environment_variable("WANDB_PROJECT"),
                               flags.wandb ? "huggingface" : "deepspeed"}),
          .entity = first_not_empty({settings.wandb_team, environment_variable("WANDB_ENTITY")}),
          .group = first_not_empty({settings.wandb_group, environment_variable("WANDB_RUN_GROUP")}),
          .name = first_not_empty({flags.run_name, environment_variable("WANDB_NAME")}),
          .events = events};
}

}  // namespace

std::vector<std::string> files_of_monitors(const ReportFlags& flags, const MonitorSettings& settings) {
  std::vector<std::string> names;
  const bool has_wandb = flags.wandb || settings.wandb;
  if (flags.csv) names = {"metrics.csv", "eval.csv"};
  if (has_wandb) names.emplace_back("wandb.log");
  if (flags.tensorboard || has_wandb || !settings.tensorboard_folder.empty() || !settings.csv_folder.empty())
    names.emplace_back("report.json");
  return names;
}

Monitors::Monitors(const Console& console, const ReportFlags& flags, const MonitorSettings& settings,
                   const fs::path& output_dir, int64_t done_steps)
    : console_(console) {
  const bool has_wandb = flags.wandb || settings.wandb;
  std::vector<fs::path> event_folders;
  if (flags.tensorboard || has_wandb) event_folders.push_back(events_folder(flags, output_dir));
  const std::string& configured = settings.tensorboard_folder;
  if (!configured.empty() && (event_folders.empty() || !is_same_folder(configured, event_folders.front()))) {
    event_folders.emplace_back(configured);
  }
  if (event_folders.empty() && !flags.logging_dir.empty())
    console.note("--logging_dir has no effect without --report_to tensorboard or wandb");
  if (event_folders.empty() && !flags.run_name.empty())
    console.note("--run_name has no effect without --report_to tensorboard or wandb");
  if (!has_wandb && !flags.project.empty()) console.note("--project has no effect without --report_to wandb");
  if (flags.csv)
    open("CSV", output_dir / "metrics.csv", [&] { return open_csv_files(output_dir, "", done_steps); });
  if (event_folders.empty() && settings.csv_folder.empty()) {
    if (done_steps == 0) forget_identity(output_dir);
    return;
  }

  const RunIdentity run = identify_run(output_dir, done_steps > 0);
  std::optional<WandbRun> wandb;
  if (has_wandb) wandb = wandb_run(flags, settings, event_folders.front());
  if (!attempt("the monitors", [&] { save_identity(output_dir, run.id, wandb); })) return;
  if (const fs::path folder = settings.csv_folder; !folder.empty()) {
    // Other runs may share this folder, so the files' names include the run's id.
    open("CSV", folder / fmt::format("metrics-{}.csv", run.id),
         [&] { return open_csv_files(folder, '-' + run.id, done_steps); });
  }
  for (const fs::path& folder : event_folders) {
    const bool is_open = open("TensorBoard", folder, [&] {
      if (!run.replaced_id.empty()) remove_event_file(folder, run.replaced_id);
      return open_event_file(folder, run.id, done_steps);
    });
    if (!wandb || folder != wandb->events) continue;
    if (!is_open) console.note("going on without wandb, which reads TensorBoard's file");
    if (is_open) open("wandb", "project " + wandb->project, [&] { return start_wandb(output_dir); });
  }
}

void Monitors::add(const Point& point) {
  for_each([&](MetricsMonitor& monitor) { monitor.add(point); });
}

void Monitors::finish() {
  for_each([](MetricsMonitor& monitor) { monitor.finish(); });
  monitors_.clear();
}

bool Monitors::attempt(const std::string& name, const std::function<void()>& work) const {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    console_.note(fmt::format("going on without {}: {}", name, error.what()));
    return false;
  }
}

bool Monitors::open(const std::string& name, const std::string& destination,
                    const std::function<std::unique_ptr<MetricsMonitor>()>& make) {
  const bool is_open = attempt(name, [&] { monitors_.push_back({name, make()}); });
  if (is_open) console_.say("report  {}: {}", name, destination);
  return is_open;
}

void Monitors::for_each(const std::function<void(MetricsMonitor&)>& work) {
  std::erase_if(monitors_,
                [&](const Named& each) { return !attempt(each.name, [&] { work(*each.monitor); }); });
}

}  // namespace strain
