#pragma once

#include <string>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

inline std::string any_python() { return python().empty() ? "python3" : python(); }

// Has Python parse the report, and returns the value of an expression in which its keys are variables.
inline std::string json_query(const std::string& file, const std::string& expression) {
  const char* script = "import json, sys; print(eval(sys.argv[2], json.load(open(sys.argv[1]))), end='')";
  return run_ok({any_python(), "-IS", "-c", script, file, expression}).out;
}

inline double json_quantity(const std::string& file, const std::string& expression) {
  return std::stod(json_query(file, expression));
}

}  // namespace strain::test
