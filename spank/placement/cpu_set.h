#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <string_view>

namespace strain::spank {

inline constexpr int kMaxCpus = 8192;  // the most that Linux can be built for

// Hardware threads, by the kernel's numbers.
using CpuSet = std::bitset<kMaxCpus>;

inline bool intersects(const CpuSet& a, const CpuSet& b) { return (a & b).any(); }

// The kernel's list syntax: "0-3,8".
std::optional<CpuSet> parse_cpu_list(std::string_view list);
std::string cpu_list(const CpuSet& cpus);

// The union of hexadecimal masks such as "0x0F,0xF0". Empty if the text is anything else.
CpuSet parse_cpu_masks(std::string_view masks);

}  // namespace strain::spank
