#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "trainer/config/report_flags.h"
#include "trainer/config/settings.h"
#include "trainer/report/console.h"
#include "trainer/report/monitor.h"

namespace strain {

// Returns the files with fixed names that the requested monitors write in the output folder.
std::vector<std::string> files_of_monitors(const ReportFlags& flags, const MonitorSettings& settings);

// All the monitors that the flags and the DeepSpeed configuration ask for. A monitor that fails is dropped
// with a note, so that it cannot end the run.
class Monitors {
 public:
  // `done_steps` is the step that the run resumes after, or 0.
  Monitors(const Console& console, const ReportFlags& flags, const MonitorSettings& settings,
           const std::filesystem::path& output_dir, int64_t done_steps);

  void add(const Point& point);
  void finish();

 private:
  struct Named {
    std::string name;
    std::unique_ptr<MetricsMonitor> monitor;
  };

  // These two return whether they succeeded, and print a note if not.
  bool attempt(const std::string& name, const std::function<void()>& work) const;
  bool open(const std::string& name, const std::string& destination,
            const std::function<std::unique_ptr<MetricsMonitor>()>& make);
  void for_each(const std::function<void(MetricsMonitor&)>& work);

  const Console& console_;
  std::vector<Named> monitors_;
};

}  // namespace strain
