// Runs gpu-check, which is meant for a real GPU, on the stand-in. The build folder serves as its bundle.
#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {

TEST_CASE("gpu-check runs to its end on the stand-in, and every value check passes") {
  const Outcome outcome =
      run(on_gpu().words +
              Command{python(), "-B", source_dir() / "tests/gpu/gpu_check.py", build_dir(), "--no-timing"},
          {.deadline = std::chrono::minutes(10)});
  INFO(outcome.out << outcome.err);
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, has("on stand-in") && has("gpu-check passed: 29 of 29 checks hold"));
}

}  // namespace strain::test
