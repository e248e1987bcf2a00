#include "trainer/run/folder/run_logs.h"

#include <chrono>
#include <nlohmann/json.hpp>
#include <sstream>

#include "trainer/io/file.h"
#include "trainer/report/log_file.h"

namespace strain {

using nlohmann::ordered_json;

std::string metrics_line(const StepRecord& record) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  ordered_json line{{"step", record.step},
                    {"epoch", record.epoch},
                    {"loss", record.loss},
                    {"learning_rate", record.learning_rate},
                    {"grad_norm", record.grad_norm},
                    {"tokens", record.tokens},
                    {"step_seconds", record.seconds},
                    {"time", now.count()}};
  if (record.loss_scale) line["loss_scale"] = *record.loss_scale;
  if (record.loss_scale || record.skipped) line["skipped"] = record.skipped;
  for (const auto& [name, value] : record.metrics) line[name] = value;
  return line.dump();
}

std::string evaluation_line(int64_t step, double epoch, const Scores& scores) {
  ordered_json line{{"step", step}, {"epoch", epoch}};
  for (const auto& [name, value] : scores) line[name] = value;
  return line.dump();
}

void keep_log_through(const std::filesystem::path& log, int64_t step) {
  const std::string whole = read_log(log);
  std::istringstream lines(whole);
  size_t read = 0, kept = 0;
  for (std::string line; std::getline(lines, line);) {
    read += line.size() + 1;
    ordered_json fields = ordered_json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (fields.is_object() && fields["step"].is_number_integer() && fields["step"] <= step) kept = read;
  }
  if (kept == whole.size()) return;
  // A backup may be a hard link to the log, and truncating in place would cut the backup too.
  if (kept < whole.size() && std::filesystem::hard_link_count(log) == 1)
    return std::filesystem::resize_file(log, kept);
  write_file(log, (whole + '\n').substr(0, kept));
}

}  // namespace strain
