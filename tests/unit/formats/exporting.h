#pragma once

#include "tests/support/catch.h"
#include "tests/unit/formats/fixtures.h"

namespace strain::test {

inline Command export_command(const Command& arguments) {
  return Command{build_dir() / "bin/strain", "export"} + arguments;
}

inline Outcome export_ok(const Command& arguments) { return run_ok(export_command(arguments)); }

// Runs an export that must fail without creating `out`, and returns its error message.
inline std::string refused_export(const std::string& checkpoint, const std::string& out,
                                  const Command& flags = {}) {
  const bool was_there = std::filesystem::exists(out);
  const Outcome outcome = run(export_command(Command{checkpoint, out} + flags));
  CHECK(outcome.status == 1);
  CHECK(std::filesystem::exists(out) == was_there);
  return outcome.err;
}

}  // namespace strain::test
