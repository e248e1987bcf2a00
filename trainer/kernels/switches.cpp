#include "trainer/kernels/switches.h"

namespace strain {
namespace {

std::array<bool, kKernelNames.size()> plain{};

}  // namespace

bool is_fused(Kernel kernel) { return !plain[static_cast<size_t>(kernel)]; }
void set_fused(Kernel kernel, bool fused) { plain[static_cast<size_t>(kernel)] = !fused; }

}  // namespace strain
