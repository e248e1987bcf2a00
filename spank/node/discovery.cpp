#include "spank/node/discovery.h"

#include <algorithm>

#include "spank/node/topology.h"

namespace strain::spank {
namespace {

using Devices = std::vector<PciDevice>;

constexpr unsigned kNvidia = 0x10de, kAmd = 0x1002, kCray = 0x17db, kHpe = 0x1590, kAmazon = 0x1d0f;

// NVIDIA GPUs take precedence: on a node that has them, an AMD display device is an integrated one that Slurm
// does not allocate.
Devices find_gpus(const Devices& devices) {
  constexpr unsigned kAmdConsoleChip = 0x515e;
  Devices gpus;
  for (const unsigned vendor : {kNvidia, kAmd}) {
    std::ranges::copy_if(devices, std::back_inserter(gpus), [&](const PciDevice& device) {
      return device.vendor == vendor && device.model != kAmdConsoleChip &&
             (device.class_id >> 8 == kDisplayClass || device.class_id >> 8 == kAcceleratorClass);
    });
    if (!gpus.empty()) break;
  }
  return gpus;
}

enum class NicKind { kNone, kPlain, kRdma, kFabric };

NicKind nic_kind(const PciDevice& device) {
  constexpr unsigned kInfiniBand = 0x0207, kOmniPath = 0x0208;
  if (device.class_id == kInfiniBand || device.class_id == kOmniPath || device.class_id == kOldInfiniBand) {
    return NicKind::kFabric;
  }
  if (device.class_id >> 8 != kNetworkClass) return NicKind::kNone;
  // Slingshot and EFA present themselves as Ethernet.
  const bool slingshot = device.vendor == kCray || (device.vendor == kHpe && device.model == 0x0371);
  if (slingshot || (device.vendor == kAmazon && device.model >> 4 == 0xefa)) return NicKind::kFabric;
  return device.rdma_name.empty() ? NicKind::kPlain : NicKind::kRdma;
}

// Returns the NICs of the best kind that the node has.
Devices find_nics(const Devices& devices) {
  NicKind best = NicKind::kPlain;
  for (const PciDevice& device : devices) best = std::max(best, nic_kind(device));
  Devices nics;
  std::ranges::copy_if(devices, std::back_inserter(nics),
                       [&](const auto& one) { return nic_kind(one) == best; });
  return nics;
}

std::string nic_name(const PciDevice& nic) {
  if (!nic.rdma_name.empty()) return nic.rdma_name;
  return nic.net_name.empty() ? nic.address : nic.net_name;
}

// Returns a score that is higher for devices that are closer together: the number of PCI bridges that they
// share, and then the number of localities that they share.
auto closeness(const PciDevice& one, const PciDevice& other) {
  const auto localities = std::ranges::count_if(one.localities, [&](const CpuSet& locality) {
    return std::ranges::count(other.localities, locality) > 0;
  });
  return std::pair(std::ranges::mismatch(one.bridges, other.bridges).in1 - one.bridges.begin(), localities);
}

Words nearest_nics(const PciDevice& gpu, const Devices& nics) {
  const auto to_gpu = [&](const PciDevice& nic) { return closeness(gpu, nic); };
  if (nics.empty()) return {};
  const auto closest = to_gpu(*std::ranges::max_element(nics, {}, to_gpu));
  Words names;
  for (const PciDevice& nic : nics) {
    if (to_gpu(nic) == closest) names.push_back(nic_name(nic));
  }
  return names;
}

// Adds the device file and the UUID, as the kernel's driver reports them.
void add_identity(Gpu& gpu, unsigned vendor) {
  if (vendor == kAmd) gpu.file = render_node_of(gpu.address);
  const std::string driver_file = "/proc/driver/nvidia/gpus/" + gpu.address + "/information";
  bool excluded = false;
  for (const auto& line : split(read_file(driver_file).value_or(""), "\n")) {
    if (line.starts_with("Device Minor:")) gpu.file = "/dev/nvidia" + split(line, " \t").back();
    if (line.starts_with("GPU Excluded:")) excluded = line.ends_with("Yes");
    // The driver shows question marks until something has used the GPU.
    if (line.starts_with("GPU UUID:") && !line.ends_with('?')) gpu.uuid = split(line, " \t").back();
  }
  if (excluded) gpu.file.clear();
  if (gpu.uuid.starts_with("GPU-")) gpu.uuid.erase(0, 4);
}

}  // namespace

Machine read_machine(const std::string& xml_file) {
  auto [machine, devices] = read_topology(xml_file);
  // A PCI domain may have more than four digits, so addresses are sorted by length first.
  std::ranges::sort(devices, {},
                    [](const PciDevice& one) { return std::pair(one.address.size(), one.address); });
  const Devices nics = find_nics(devices);
  for (const PciDevice& nic : nics) {
    machine.nics.push_back({nic_name(nic), nic.localities.empty() ? CpuSet() : nic.localities.front()});
  }
  for (const PciDevice& device : find_gpus(devices)) {
    add_identity(machine.gpus.emplace_back(Gpu{.address = device.address,
                                               .uuid = device.uuid,
                                               .localities = device.localities,
                                               .nics = nearest_nics(device, nics)}),
                 device.vendor);
  }
  return std::move(machine);
}

}  // namespace strain::spank
