// Tests the emulated node's clock, on which every deadline in the other tests depends.
#include <ctime>

#include "tests/support/catch.h"
#include "tests/support/files.h"

namespace strain::test {

// The hardware clock shows the host's time. The kernel set its own from it at boot, and counts with the TSC.
TEST_CASE("the emulated node keeps the host's time") {
  constexpr std::time_t kAllowedSeconds = 5;
  const std::time_t before = std::time(nullptr);
  const std::time_t on_host = std::stoll(contents("/sys/class/rtc/rtc0/since_epoch"));
  const std::time_t after = std::time(nullptr);
  CHECK(on_host >= before - kAllowedSeconds);
  CHECK(on_host <= after + kAllowedSeconds);
}

}  // namespace strain::test
