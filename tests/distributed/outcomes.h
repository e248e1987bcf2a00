#pragma once

#include <sstream>
#include <string>
#include <vector>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

inline Command rank_program(const std::string& name) { return {build_dir() / "tests/bin" / name}; }

inline Command probe(const Command& arguments) { return rank_program("rank_probe") + arguments; }

// Returns the selftest command. It uses one thread, because OpenMP's threads spin for a long time when tests
// share cores.
inline Command selftest() { return {"env", "OMP_NUM_THREADS=1", build_dir() / "bin/strain", "selftest"}; }

// Hides any real GPU.
inline RunOptions on_cpus() { return {.environment = {{"CUDA_VISIBLE_DEVICES", ""}}}; }

inline RunOptions quick_heartbeats() { return {.environment = {{"HEARTBEAT_MS", "200"}}}; }

// Requires that the job failed with exactly one message, and returns that message. The status may be that of
// a signal.
inline std::string only_message(const Outcome& outcome) {
  INFO(outcome.out << outcome.err);
  constexpr std::string_view kPrefix = "strain: error: ";
  std::vector<std::string> errors;
  std::istringstream lines(outcome.err);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kPrefix)) errors.push_back(line.substr(kPrefix.size()));
  }
  CHECK(outcome.status != 0);
  CHECK(outcome.out.empty());
  REQUIRE(errors.size() == 1);
  return errors.front();
}

// Works like only_message(), and also checks that the status is 1.
inline std::string only_error(const Outcome& outcome) {
  INFO(outcome.err);
  CHECK(outcome.status == 1);
  return only_message(outcome);
}

}  // namespace strain::test
