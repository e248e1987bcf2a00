#include "spank/usage/usage_report.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "spank/usage/json_report.h"
#include "spank/usage/text_report.h"

namespace strain::spank::usage {
namespace {

// Returns whether it succeeded. If not, errno says why.
bool write_json_file(const std::string& path, const std::string& json) {
  // A standard stream may be the job's log, which opening it again would truncate.
  if (path == "/dev/stdout") return std::fputs(json.c_str(), stdout) >= 0 && std::fflush(stdout) == 0;
  if (path == "/dev/stderr") return std::fputs(json.c_str(), stderr) >= 0;
  std::FILE* file = std::fopen(path.c_str(), "we");
  if (file == nullptr) return false;
  const bool written = std::fputs(json.c_str(), file) >= 0;
  return std::fclose(file) == 0 && written;
}

}  // namespace

std::string expand_file_name(const std::string& pattern, const std::string& job, const std::string& step) {
  std::string name;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '%') {
      name += pattern[i];
      continue;
    }
    const char letter = pattern[++i];
    if (letter != 'j' && letter != 's' && letter != '%') {
      throw Refusal("--deepspeed-report cannot expand " + quote(pattern.substr(i - 1, 2)) + " in " +
                    quote(pattern) + "; use %j for the job, %s for the step, or %% for a percent sign");
    }
    name += letter == 'j' ? job : letter == 's' ? step : "%";
  }
  return name;
}

void check_json_file(const std::string& pattern) {
  if (pattern.empty()) return;
  // The step may have no id yet. A folder whose name depends on the ids is therefore not checked.
  const std::filesystem::path file = expand_file_name(pattern, "%j", "%s");
  if (file.parent_path().string().find('%') != std::string::npos) return;
  const std::filesystem::path folder = file.has_parent_path() ? file.parent_path() : ".";
  std::error_code absent;
  int error = EISDIR;
  if (!std::filesystem::is_directory(file, absent)) {
    if (access(file.c_str(), W_OK) == 0 || (errno == ENOENT && access(folder.c_str(), W_OK | X_OK) == 0))
      return;
    error = errno;
  }
  throw Refusal("--deepspeed-report cannot write " + quote(pattern) + ": " + std::strerror(error) +
                "; name a file in a folder that you can write to");
}

void UsageReport::print(bool step_succeeded) const {
  const StepUsage usage = collector_.usage(step_, step_succeeded);
  Words lines = text_report(usage);
  if (!json_file_.empty() && !write_json_file(json_file_, json_report(usage))) {
    const int error = errno;
    lines.push_back("warning: cannot write the report to " + quote(json_file_) + ": " + std::strerror(error));
  }
  // A single write keeps the ranks' own output from coming between the lines.
  std::fputs(("strain: " + join(lines, "\nstrain: ") + "\n").c_str(), stderr);
}

}  // namespace strain::spank::usage
