// The end of --deepspeed-report that prints. It lives in srun, or in rank 0's `strainctl exec`.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "spank/usage/step_usage.h"

namespace strain::spank::usage {

// Returns the name of the JSON file, with %j replaced by the job's id, %s by the step's, and %% by %. Throws
// Refusal for any other letter.
std::string expand_file_name(const std::string& pattern, const std::string& job, const std::string& step);

// Throws Refusal if the JSON could not be written, so that the user learns of it before the step and not
// after. An empty pattern asks for no JSON.
void check_json_file(const std::string& pattern);

class UsageReport {
 public:
  UsageReport(const std::string& job, const std::string& step, const std::string& json_pattern)
      : step_(job + "." + step), json_file_(expand_file_name(json_pattern, job, step)) {}

  // Takes a line from Samplers::lines_to_send().
  void add(const std::string& line) { collector_.add(line); }

  // Prints the report on standard error, and writes the JSON. If that fails, the report's last line says so.
  void print(bool step_succeeded) const;

 private:
  std::string step_;
  std::string json_file_;
  Collector collector_;
};

// Returns the `on_usage` of a StepMonitor, which is null if there is no report.
inline std::function<void(const std::string&)> lines_into(std::optional<UsageReport>& report) {
  if (!report) return nullptr;
  return [&one = *report](const std::string& line) { one.add(line); };
}

}  // namespace strain::spank::usage
