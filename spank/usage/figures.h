// What one rank and one GPU have used so far, and the lines of text that carry these figures to the process
// that prints the report.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

namespace strain::spank::usage {

// A quantity that is empty if it could not be measured.
using Measured = std::optional<double>;

inline constexpr double kMebibyte = 1 << 20, kGibibyte = 1 << 30;

// The bytes that a whole node has moved, for whatever job or file system. TCP stands for all IP traffic.
struct Traffic {
  Measured tcp_sent_bytes;
  Measured tcp_received_bytes;
  Measured rdma_sent_bytes;  // empty if the node has no RDMA adapter with counters
  Measured rdma_received_bytes;

  bool operator==(const Traffic&) const = default;
};

// A rank is a task and all its descendants.
struct RankFigures {
  int rank = 0;
  int step_ranks = 0;
  std::string node;
  bool ended = false;  // these are the rank's final figures
  double seconds = 0;

  int cpus = 0;              // the CPUs that it may run on
  double busy_cpus = 0;      // the mean number of its threads that were running
  Measured waiting_threads;  // the mean number that were ready to run, but had no CPU
  double peak_memory_bytes = 0;

  // The rest describes the rank's node. Every rank measures it, because any of them may be the last to end.
  int node_cpus = 0;            // the step's CPUs on the node
  Measured cgroup_peak_bytes;   // the step's memory, if it has a cgroup of its own
  Measured memory_limit_bytes;  // what Slurm has granted, if it accounts for memory
  Traffic traffic;

  bool operator==(const RankFigures&) const = default;
};

struct GpuFigures {
  std::string node;
  std::string id;           // an entry of a GpuView
  std::optional<int> rank;  // empty if no rank was placed on it
  std::string model;
  Measured busy_percent;
  Measured peak_memory_bytes;
  Measured memory_bytes;
  Measured energy_joules;
  std::string problem;  // why its use could not be measured

  bool operator==(const GpuFigures&) const = default;
};

using Figures = std::variant<RankFigures, GpuFigures>;

// Returns one line. Text is truncated and reduced to printable ASCII.
std::string to_line(const RankFigures& figures);
std::string to_line(const GpuFigures& figures);

// Returns nothing if the line is malformed.
std::optional<Figures> from_line(std::string_view line);

// Parses the number at the start of the text, after any blanks. It must be from 0 to 2^64.
Measured leading_number(std::string_view text);

// Returns the number after `key`, which must start a line, as in /proc/PID/status and memory.stat.
Measured listed_number(const std::string& text, const std::string& key);

// Returns the number with that many digits after the point.
std::string decimal(double number, int digits);

}  // namespace strain::spank::usage
