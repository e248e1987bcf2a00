// Runs the cases of dry_counts.py, which compare the counts of `./dev bench dry` with ones worked out by
// hand.
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {
namespace {

std::string outcome_of(const char* check) {
  return run_ok({python(), "-B", source_dir() / "tests/gpu/dry_counts.py", build_dir(), check}).out;
}

TEST_CASE("an estimated step follows the streams' waits, and kernels that run at once share the GPU") {
  CHECK(outcome_of("schedules") == "schedules hold\n");
}

TEST_CASE("a traced step of a small Llama has the FLOPs and the traffic that its shape gives") {
  CHECK(outcome_of("strain") == "strain holds\n");
}

TEST_CASE("PyTorch's operators are counted with the FLOPs and bytes that their shapes give", "[full]") {
  CHECK(outcome_of("operators") == "operators hold\n");
}

}  // namespace
}  // namespace strain::test
