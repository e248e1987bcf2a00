#include "trainer/config/resolve_monitors.h"

#include <filesystem>

namespace strain::config {
namespace {

bool is_enabled(ConfigFile& file, const std::string& section) {
  return file.read(section + ".enabled").boolean() == true;
}

std::string text_of(ConfigFile& file, const std::string& path) { return file.read(path).text().value_or(""); }

// Returns the folder that DeepSpeed would write to, or an empty string if the monitor is off.
std::string folder_of(ConfigFile& file, const std::string& section) {
  if (!is_enabled(file, section)) return "";
  const std::filesystem::path parent = text_of(file, section + ".output_path");
  const std::string folder = parent / file.read(section + ".job_name").text().value_or("DeepSpeedJobName");
  return folder.empty() ? "." : folder;
}

}  // namespace

MonitorSettings resolve_monitors(ConfigFile& file, std::vector<std::string>& notes) {
  MonitorSettings monitors{.tensorboard_folder = folder_of(file, "tensorboard"),
                           .csv_folder = folder_of(file, "csv_monitor"),
                           .wandb = is_enabled(file, "wandb")};
  if (monitors.wandb) {
    monitors.wandb_project = text_of(file, "wandb.project");
    monitors.wandb_team = text_of(file, "wandb.team");
    monitors.wandb_group = text_of(file, "wandb.group");
  }
  if (const Entry comet = file.peek("comet.enabled"); comet.boolean() == true) {
    notes.push_back(comet.quote() +
                    ", but strain does not report to Comet. Use tensorboard, csv_monitor or wandb.");
  }
  return monitors;
}

}  // namespace strain::config
