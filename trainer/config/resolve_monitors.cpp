#include "trainer/config/resolve_monitors.h"

#include <filesystem>

namespace strain::config {
namespace {

bool is_enabled(ConfigFile& file, const std::string& block) {
  return file.read(block + ".enabled").boolean() == true;
}

std::string text_of(ConfigFile& file, const std::string& path) { return file.read(path).text().value_or(""); }

// Where DeepSpeed would write.
std::string folder_of(ConfigFile& file, const std::string& block) {
  if (!is_enabled(file, block)) return "";
  const std::filesystem::path parent = text_of(file, block + ".output_path");
  const std::string folder = parent / file.read(block + ".job_name").text().value_or("DeepSpeedJobName");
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
                    ", and strain does not report to Comet. Use tensorboard, csv_monitor or wandb.");
  }
  return monitors;
}

}  // namespace strain::config
