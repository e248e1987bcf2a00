#include "spank/placement/cpu_set.h"

#include <charconv>

#include "spank/base/text.h"

namespace strain::spank {

std::optional<CpuSet> parse_cpu_list(std::string_view list) {
  const auto numbers = to_numbers(list, kMaxCpus);
  if (!numbers) return std::nullopt;
  CpuSet cpus;
  for (const int cpu : *numbers) cpus.set(cpu);
  return cpus;
}

std::string cpu_list(const CpuSet& cpus) {
  Words ranges;
  for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (!cpus[cpu]) continue;
    const int first = cpu;
    while (cpu + 1 < kMaxCpus && cpus[cpu + 1]) ++cpu;
    ranges.push_back(std::to_string(first) + (cpu > first ? "-" + std::to_string(cpu) : ""));
  }
  return join(ranges, ",");
}

CpuSet parse_cpu_masks(std::string_view masks) {
  CpuSet all;
  for (const auto& mask : split(masks, ",")) {
    if (!mask.starts_with("0x")) return {};
    CpuSet cpus;
    for (const char& digit : std::string_view(mask).substr(2)) {
      unsigned bits = 0;
      if (std::from_chars(&digit, &digit + 1, bits, 16).ec != std::errc()) return {};
      cpus = cpus << 4 | CpuSet(bits);
    }
    all |= cpus;
  }
  return all;
}

}  // namespace strain::spank
