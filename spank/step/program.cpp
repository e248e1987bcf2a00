#include "spank/step/program.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

namespace strain::spank {

bool mentions(const Words& command, const Words& programs) {
  return std::ranges::any_of(split(join(command, " "), " \t\n;&|("), [&](const std::string& word) {
    return std::ranges::count(programs, word.substr(word.rfind('/') + 1)) > 0;
  });
}

bool starts_workers(const Words& command) {
  return mentions(
      command, {"torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate", "deepspeed"});
}

bool is_trainer(const Words& command) {
  return !command.empty() && std::filesystem::path(command[0]).filename() == "strain";
}

bool starts_container(const Words& command) {
  return mentions(
      command, {"apptainer", "singularity", "enroot", "shifter", "podman", "podman-hpc", "ch-run", "sarus"});
}

void refuse_detached_value(const std::string& word, const std::string& option) {
  std::string lower = word;
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  if (lower == "off" || lower.ends_with(".json") || lower.ends_with(".hjson") || lower.ends_with(".jsonc")) {
    throw Refusal(option + " takes its value after '=', or " + quote(word) +
                  " would be run as the program; write " + quote(option + "=" + word));
  }
}

std::string locate_config(const std::string& config, const Words& folders) {
  namespace fs = std::filesystem;
  std::string problem;
  for (const auto& folder : folders) {
    std::error_code ignored;
    const fs::path path = fs::absolute(fs::path(folder) / config, ignored);
    const bool is_folder = fs::is_directory(path, ignored);
    if (!is_folder && access(path.c_str(), R_OK) == 0) return path;
    if (problem.empty()) problem = quote(path.string()) + ": " + std::strerror(is_folder ? EISDIR : errno);
  }
  // The shell expands "~" only at the start of a word.
  const char* hint =
      config.starts_with('~') ? "; write $HOME for ~ after --deepspeed=" : "; correct --deepspeed=CONFIG";
  throw Refusal("cannot read the configuration file " + problem + hint);
}

}  // namespace strain::spank
