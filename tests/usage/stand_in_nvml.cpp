// Stands in for libnvidia-ml.so.1. It reads its answers from the folder that STAND_IN_NVML names, which has a
// subfolder for each GPU, named after its index, PCI address or UUID. Tests change these files as a step
// runs:
//
//   GPU/busy, GPU/used, GPU/millijoules   a number; without the file, the query is not supported
//   GPU/device                            if it exists, a link to a device file that the caller must be
//   allowed to open hang                                  while it exists, nvmlInit_v2 does not return
//
// It appends the name of each process that starts it to `callers`, and a line to GPU/samples for each query
// of the energy, which is the last query of a sample.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <list>
#include <string>

namespace {

namespace fs = std::filesystem;
using Device = const fs::path*;

enum Status { kSuccess = 0, kNotSupported = 3, kNoPermission = 4, kNotFound = 6, kDriverNotLoaded = 9 };

fs::path answers() {
  const char* folder = std::getenv("STAND_IN_NVML");
  return folder == nullptr ? "" : folder;
}

int find_device(const std::string& id, Device* device) {
  static std::list<fs::path> devices;
  const fs::path folder = answers() / id;
  if (!fs::exists(folder)) return kNotFound;
  if (fs::is_symlink(folder / "device") && access((folder / "device").c_str(), R_OK | W_OK) != 0)
    return kNoPermission;
  *device = &devices.emplace_back(folder);
  return kSuccess;
}

int read_answer(Device device, const char* name, auto& number) {
  return std::ifstream(*device / name) >> number ? kSuccess : kNotSupported;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() {
  if (!fs::exists(answers())) return kDriverNotLoaded;
  std::ofstream(answers() / "callers", std::ios::app) << std::ifstream("/proc/self/comm").rdbuf();
  while (fs::exists(answers() / "hang")) usleep(50'000);
  return kSuccess;
}

int nvmlShutdown() { return kSuccess; }

const char* nvmlErrorString(int status) {
  if (status == kNotSupported) return "Not Supported";
  if (status == kNoPermission) return "Insufficient Permissions";
  return status == kNotFound ? "Not Found" : "Driver Not Loaded";
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device) {
  return find_device(std::to_string(index), device);
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, Device* device) {
  return std::string(address).find(':') == std::string::npos ? kNotFound : find_device(address, device);
}

int nvmlDeviceGetHandleByUUID(const char* uuid, Device* device) {
  return std::string(uuid).find('-') == std::string::npos ? kNotFound : find_device(uuid, device);
}

int nvmlDeviceGetName(Device /*device*/, char* name, unsigned length) {
  std::snprintf(name, length, "Stand-in \"80GB\"");
  return kSuccess;
}

// The structure holds the percentages for kernels and for memory.
int nvmlDeviceGetUtilizationRates(Device device, unsigned* percent) {
  percent[1] = 55;
  return read_answer(device, "busy", percent[0]);
}

// The structure holds the total, free and used bytes.
int nvmlDeviceGetMemoryInfo(Device device, unsigned long long* bytes) {
  const int status = read_answer(device, "used", bytes[2]);
  bytes[0] = 80ULL << 30;
  bytes[1] = bytes[0] - bytes[2];
  return status;
}

int nvmlDeviceGetTotalEnergyConsumption(Device device, unsigned long long* millijoules) {
  const int status = read_answer(device, "millijoules", *millijoules);
  std::ofstream(*device / "samples", std::ios::app) << "\n";
  return status;
}
}
// NOLINTEND(readability-identifier-naming)
