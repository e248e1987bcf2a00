#include "trainer/report/csv_files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "runtime/error.h"
#include "trainer/report/log_file.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

// One CSV file with a row per step. Its cells hold only our own names and numbers, so none needs quotes.
class Table {
 public:
  Table(fs::path file, int64_t done_steps) : file_(std::move(file)) {
    if (done_steps == 0) {
      std::error_code absent;
      fs::remove(file_, absent);
      return;
    }
    const std::vector<std::string> lines = complete_lines();
    if (lines.empty()) return;
    if (!lines.front().starts_with("step,")) {
      throw Error("{}: its first line is not the one that strain wrote. Move the file away.", file_.string());
    }
    columns_.clear();
    std::istringstream names(lines.front());
    for (std::string name; std::getline(names, name, ',');) columns_.push_back(name);
    rewrite(done_steps, 0);
  }

  void add(const Point& point) {
    if (point.step <= last_step_) return;
    const size_t known = columns_.size();
    for (const auto& [name, value] : point.values) {
      if (std::ranges::count(columns_, name) == 0) columns_.push_back(name);
    }
    if (columns_.size() > known) rewrite(last_step_, columns_.size() - known);
    std::vector<std::string> cells(columns_.size());
    cells.front() = std::to_string(last_step_ = point.step);
    for (const auto& [name, value] : point.values) {
      cells[std::ranges::find(columns_, name) - columns_.begin()] = fmt::format("{}", value);
    }
    append_to_log(file_, fmt::format("{}\n", fmt::join(cells, ",")));
  }

 private:
  // Returns the file's lines, without a last line that a crash cut short.
  std::vector<std::string> complete_lines() const {
    std::string text = read_log(file_);
    std::erase(text, '\r');
    std::istringstream stream(text.substr(0, text.rfind('\n') + 1));
    std::vector<std::string> lines;
    for (std::string line; std::getline(stream, line);) lines.push_back(line);
    return lines;
  }

  // Writes the current header and the rows up to `until_step`, each with `new_columns` more empty cells.
  void rewrite(int64_t until_step, size_t new_columns) {
    std::string text = fmt::format("{}\n", fmt::join(columns_, ","));
    for (const std::string& line : complete_lines()) {
      char* end = nullptr;
      const int64_t step = std::strtoll(line.c_str(), &end, 10);
      if (end == line.c_str() || step > until_step) continue;
      text.append(line).append(new_columns, ',') += '\n';
      last_step_ = step;
    }
    start_log(file_, text);
  }

  fs::path file_;
  std::vector<std::string> columns_{"step"};
  int64_t last_step_ = -1;
};

class CsvFiles : public MetricsMonitor {
 public:
  CsvFiles(const fs::path& folder, const std::string& suffix, int64_t done_steps)
      : tables_{Table(folder / ("metrics" + suffix + ".csv"), done_steps),
                Table(folder / ("eval" + suffix + ".csv"), done_steps)} {}

  void add(const Point& point) override { tables_[point.section].add(point); }

 private:
  std::array<Table, kSectionNames.size()> tables_;
};

}  // namespace

std::unique_ptr<MetricsMonitor> open_csv_files(const fs::path& folder, const std::string& suffix,
                                               int64_t done_steps) {
  return std::make_unique<CsvFiles>(folder, suffix, done_steps);
}

}  // namespace strain
