// Measures the CPU time and the memory of a process and its descendants, through /proc.
//
// It reads no file that needs the lock on a process's memory map, such as smaps, so it never stalls a rank.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "spank/usage/figures.h"

namespace strain::spank::usage {

struct ProcessSample {
  bool ended = false;        // the process has exited, but its parent has not collected it
  double cpu_seconds = 0;    // since it started
  Measured waiting_seconds;  // the time that threads have spent ready to run, but without a CPU
  // The anonymous and shared memory that is in use now. The kernel can drop pages of files, so those do not
  // count. A page counts once for each process that maps it.
  double memory_bytes = 0;
  // How much more the processes held at peaks that came and went since the previous sample.
  double spike_bytes = 0;
};

class ProcessMeter {
 public:
  // `root` is a prefix for "/proc".
  explicit ProcessMeter(pid_t process, std::string root = "") : process_(process), root_(std::move(root)) {}

  // Returns nothing if /proc does not show the process.
  std::optional<ProcessSample> sample();

 private:
  struct Walk;

  bool add_process(pid_t process, Walk& walk) const;
  void add_threads(const std::string& folder, Walk& walk) const;

  pid_t process_;
  std::string root_;
  ProcessSample previous_;
  std::map<pid_t, double> peak_bytes_;            // by process
  std::map<std::string, double> waited_seconds_;  // by thread
};

}  // namespace strain::spank::usage
