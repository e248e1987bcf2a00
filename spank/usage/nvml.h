// The few calls that we make into NVIDIA's management library. It comes with the driver and is loaded at run
// time, so the build needs neither it nor its header.
#pragma once

#include <memory>
#include <string>

namespace strain::spank::usage {

class Nvml {
 public:
  using Device = struct NvmlDevice*;

  struct Memory {
    unsigned long long total_bytes, free_bytes, used_bytes;
  };

  // Every function throws Refusal with the library's own words when a call fails. Any of them may block.
  explicit Nvml(const std::string& file);
  ~Nvml();
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  // `id` is an entry of a GpuView: a PCI address, a UUID or Slurm's index.
  Device find(const std::string& id) const;

  std::string model(Device device) const;
  // Returns the share of the last second or less in which any kernel was running.
  unsigned busy_percent(Device device) const;
  Memory memory(Device device) const;
  // Returns the energy used since the driver was loaded.
  double energy_joules(Device device) const;

 private:
  template <typename Function>
  Function* function(const char* name) const;
  template <typename... Arguments>
  void call(const char* name, Arguments... arguments) const;

  std::unique_ptr<void, int (*)(void*)> library_;
};

}  // namespace strain::spank::usage
