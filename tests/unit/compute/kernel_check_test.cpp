#include "trainer/selftest/kernel_check.h"

#include "tests/support/catch.h"
#include "trainer/kernels/switches.h"

namespace strain::test {

// A false alarm would switch off a GPU's fused kernels.
TEST_CASE("Correct kernels pass the check at start-up, and stay on") {
  const DType precision = GENERATE(DType::kFp32, DType::kBf16, DType::kFp16);
  for (const std::string& finding : selftest::verify_kernels(*open_host_device(), precision))
    FAIL_CHECK(finding);
  for (size_t kernel = 0; kernel < kKernelNames.size(); ++kernel)
    CHECK(is_fused(static_cast<Kernel>(kernel)));
}

}  // namespace strain::test
