#include "trainer/kernels/switches.h"

namespace strain {
namespace {

std::array<bool, kKernelNames.size()> is_disabled{};

}  // namespace

bool is_fused(Kernel kernel) { return !is_disabled[static_cast<size_t>(kernel)]; }
void set_fused(Kernel kernel, bool fused) { is_disabled[static_cast<size_t>(kernel)] = !fused; }

}  // namespace strain
