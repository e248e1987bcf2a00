// `memory_probe PERCENT` prints the memory limit that the trainer would find, and then uses that percentage
// of the available memory.
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "trainer/memory/host_memory.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const strain::HostMemory available = strain::measure_host_memory(1);
  std::printf("%lld MiB\n", static_cast<long long>(available.limit_bytes >> 20));
  std::fflush(stdout);
  const std::vector<char> used(available.bytes / 100 * std::atoi(argv[1]), 1);
  std::printf("used %zu bytes\n", used.size());
}
