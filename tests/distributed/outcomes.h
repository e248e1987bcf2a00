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

// With one thread, since OpenMP's spin for long where tests share cores.
inline Command selftest() { return {"env", "OMP_NUM_THREADS=1", build_dir() / "bin/strain", "selftest"}; }

// Hides any real GPU.
inline RunOptions on_cpus() { return {.environment = {{"CUDA_VISIBLE_DEVICES", ""}}}; }

// Requires that the job failed in an orderly way with exactly one message, and returns that.
inline std::string only_error(const Outcome& outcome) {
  INFO(outcome.out << outcome.err);
  constexpr std::string_view kPrefix = "strain: error: ";
  std::vector<std::string> errors;
  std::istringstream lines(outcome.err);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kPrefix)) errors.push_back(line.substr(kPrefix.size()));
  }
  CHECK(outcome.status == 1);
  CHECK(outcome.out.empty());
  REQUIRE(errors.size() == 1);
  return errors.front();
}

}  // namespace strain::test
