#include "tests/fuzz/readers.h"

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("every fuzzing seed is valid input, so that fuzzing gets past the first checks") {
  const ScratchDir seeds;
  run_ok({python(), source_dir() / "tests/fuzz/seeds.py", seeds.path()});
  int readers = 0;
  for (const auto& folder : fs::directory_iterator(seeds.path())) {
    ++readers;
    for (const auto& seed : fs::directory_iterator(folder)) {
      CAPTURE(seed.path());
      if (const auto refusal = refusal_of(folder.path().filename().string(), contents(seed)))
        FAIL_CHECK(*refusal);
    }
  }
  CHECK(readers == 15);
}

}  // namespace
}  // namespace strain::test
