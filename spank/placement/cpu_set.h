#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <string_view>

namespace strain::spank {

inline constexpr int kMaxCpus = 8192;  // the largest number of CPUs that Linux supports

// A set of hardware threads, indexed by the kernel's CPU numbers.
using CpuSet = std::bitset<kMaxCpus>;

inline bool intersects(const CpuSet& a, const CpuSet& b) { return (a & b).any(); }

// These two convert from and to the kernel's list syntax, such as "0-3,8".
std::optional<CpuSet> parse_cpu_list(std::string_view list);
std::string cpu_list(const CpuSet& cpus);

// Returns the union of hexadecimal masks such as "0x0F,0xF0", or an empty set if the text has another form.
CpuSet parse_cpu_masks(std::string_view masks);

}  // namespace strain::spank
