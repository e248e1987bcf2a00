#include "spank/usage/nvml.h"

#include <dlfcn.h>

#include <array>

#include "spank/base/text.h"

namespace strain::spank::usage {

template <typename Function>
Function* Nvml::function(const char* name) const {
  void* address = dlsym(library_.get(), name);
  if (address == nullptr) throw Refusal(std::string("this driver's NVML has no ") + name);
  return reinterpret_cast<Function*>(address);
}

template <typename... Arguments>
void Nvml::call(const char* name, Arguments... arguments) const {
  if (const int status = function<int(Arguments...)>(name)(arguments...); status != 0)
    throw Refusal(std::string(name) + ": " + function<const char*(int)>("nvmlErrorString")(status));
}

Nvml::Nvml(const std::string& file) : library_(dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL), dlclose) {
  if (!library_) throw Refusal(dlerror());
  call("nvmlInit_v2");
}

Nvml::~Nvml() {
  if (void* shut_down = dlsym(library_.get(), "nvmlShutdown")) reinterpret_cast<int (*)()>(shut_down)();
}

Nvml::Device Nvml::find(const std::string& id) const {
  Device device = nullptr;
  if (const auto index = to_number(id)) {
    call("nvmlDeviceGetHandleByIndex_v2", static_cast<unsigned>(*index), &device);
  } else {
    const bool is_uuid = id.starts_with("GPU-") || id.starts_with("MIG-");
    call(is_uuid ? "nvmlDeviceGetHandleByUUID" : "nvmlDeviceGetHandleByPciBusId_v2", id.c_str(), &device);
  }
  return device;
}

std::string Nvml::model(Device device) const {
  std::array<char, 96> name{};
  call("nvmlDeviceGetName", device, name.data(), static_cast<unsigned>(name.size()));
  return name.data();
}

unsigned Nvml::busy_percent(Device device) const {
  struct {
    unsigned kernels, memory;
  } percent{};
  call("nvmlDeviceGetUtilizationRates", device, &percent);
  return percent.kernels;
}

Nvml::Memory Nvml::memory(Device device) const {
  Memory amounts{};
  call("nvmlDeviceGetMemoryInfo", device, &amounts);
  return amounts;
}

double Nvml::energy_joules(Device device) const {
  unsigned long long millijoules = 0;
  call("nvmlDeviceGetTotalEnergyConsumption", device, &millijoules);
  return static_cast<double>(millijoules) / 1000;
}

}  // namespace strain::spank::usage
