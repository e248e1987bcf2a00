#include "trainer/report/hardware.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

namespace strain {
namespace {

// A GPU's peak TFLOPS for each precision. It is 0 if the GPU lacks that precision.
struct Peak {
  const char* words;  // the words that the GPU's name must contain
  double fp32;
  double tf32;
  double fp16;
  double bf16;
};

// The first row that matches is used, so a more specific name comes first.
constexpr std::array kPeaks = std::to_array<Peak>({
    {"GB200", 80, 1250, 2500, 2500},
    {"B200", 75, 1125, 2250, 2250},
    {"GH200", 67, 494, 989, 989},
    {"H200 NVL", 60, 417, 835, 835},
    {"H200", 67, 494, 989, 989},
    {"H100 NVL", 60, 417, 835, 835},
    {"H100 PCIe", 51, 378, 756, 756},
    {"H100", 67, 494, 989, 989},
    {"A100", 19.5, 156, 312, 312},
    {"A40", 37.4, 74.8, 149.7, 149.7},
    {"A30", 10.3, 82, 165, 165},
    {"A10", 31.2, 62.5, 125, 125},
    {"A6000", 38.7, 77.4, 154.8, 154.8},
    {"L40S", 91.6, 183, 362, 362},
    {"L40", 90.5, 90.5, 181, 181},
    {"L4", 30.3, 60, 121, 121},
    {"V100 PCIE", 14, 0, 112, 0},
    {"V100", 15.7, 0, 125, 0},
    {"T4", 8.1, 0, 65, 0},
});

std::set<std::string> words_of(std::string text) {
  std::ranges::replace(text, '-', ' ');
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

}  // namespace

std::optional<double> peak_flops(const std::string& description, DType precision, bool tf32) {
  const std::set<std::string> words = words_of(description);
  const auto* peak = std::ranges::find_if(
      kPeaks, [&](const Peak& each) { return std::ranges::includes(words, words_of(each.words)); });
  if (peak == kPeaks.end() || words.contains("MIG")) return std::nullopt;
  double teraflops = tf32 && peak->tf32 > 0 ? peak->tf32 : peak->fp32;
  if (precision != DType::kFp32) teraflops = precision == DType::kFp16 ? peak->fp16 : peak->bf16;
  return teraflops > 0 ? std::optional(teraflops * 1e12) : std::nullopt;
}

// This reads VmHWM, because the peak from getrusage starts at the size of the program that launched this one.
int64_t memory_bytes(const Device& device) {
  if (const std::optional<int64_t> used = device.used_bytes()) return *used;
  std::ifstream lines("/proc/self/status");
  for (std::string word; lines >> word && word != "VmHWM:";) {
  }
  int64_t kibibytes = 0;
  lines >> kibibytes;
  return kibibytes << 10;
}

}  // namespace strain
