#include "spank/machine.h"

#include <hwloc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

namespace strain::spank {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using Objects = std::vector<hwloc_obj_t>;

constexpr unsigned kNvidia = 0x10de, kAmd = 0x1002, kCray = 0x17db, kHpe = 0x1590, kAmazon = 0x1d0f;

Topology load_topology(const std::string& xml_file) {
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) throw Refusal("hwloc cannot start");
  Topology topology(raw, hwloc_topology_destroy);
  hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  hwloc_topology_set_io_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  // sysfs has all that we need. These would start vendors' drivers, or visit every CPU in turn.
  for (const char* component : {"cuda", "nvml", "rsmi", "opencl", "levelzero", "gl", "pci", "x86"}) {
    hwloc_topology_set_components(raw, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  if ((xml_file.empty() || hwloc_topology_set_xml(raw, xml_file.c_str()) == 0) &&
      hwloc_topology_load(raw) == 0) {
    return topology;
  }
  if (xml_file.empty()) throw Refusal("hwloc cannot read this node's topology");
  const std::string cause = errno == ENOENT || errno == EACCES ? std::strerror(errno)
                                                               : "it is not XML that hwloc " HWLOC_VERSION
                                                                 " can read";
  throw Refusal("cannot load the topology " + quote(xml_file) + ": " + cause +
                "; export one with `lstopo --of xml` (from hwloc 3, add `--export-xml-flags v2`)");
}

Objects objects(hwloc_topology_t topology, hwloc_obj_type_t type) {
  Objects all;
  for (hwloc_obj_t one = nullptr; (one = hwloc_get_next_obj_by_type(topology, type, one)) != nullptr;) {
    all.push_back(one);
  }
  return all;
}

CpuSet to_cpu_set(hwloc_const_cpuset_t bitmap) {
  CpuSet cpus;
  for (int cpu = -1; (cpu = hwloc_bitmap_next(bitmap, cpu)) >= 0 && cpu < kMaxCpus;) cpus.set(cpu);
  return cpus;
}

// hwloc hangs GPU memory, HBM and the like beside ordinary memory, and tells them apart by a subtype.
int numa_of(hwloc_obj_t core, const Objects& nodes) {
  const auto distance = [](hwloc_obj_t node) {
    const bool special = node->subtype != nullptr && std::strcmp(node->subtype, "DRAM") != 0;
    return std::pair(special, hwloc_bitmap_weight(node->cpuset));
  };
  hwloc_obj_t best = nullptr;
  for (hwloc_obj_t node : nodes) {
    if (hwloc_bitmap_intersects(node->cpuset, core->cpuset) == 0) continue;
    if (best == nullptr || distance(node) < distance(best)) best = node;
  }
  return best == nullptr ? 0 : static_cast<int>(best->os_index);
}

std::vector<CpuSet> circles_around(hwloc_obj_t device) {
  std::vector<CpuSet> circles;
  for (hwloc_obj_t above = device; above != nullptr; above = above->parent) {
    if (above->cpuset == nullptr) continue;
    const CpuSet cpus = to_cpu_set(above->cpuset);
    if (cpus.any() && (circles.empty() || circles.back() != cpus)) circles.push_back(cpus);
  }
  return circles;
}

std::string pci_address(hwloc_obj_t device) {
  const auto& pci = device->attr->pcidev;
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", pci.domain, pci.bus, pci.dev, pci.func);
  return text.data();
}

hwloc_obj_t os_device(hwloc_obj_t device, hwloc_obj_osdev_type_t type) {
  hwloc_obj_t child = device->io_first_child;
  while (child != nullptr && (child->type != HWLOC_OBJ_OS_DEVICE || child->attr->osdev.type != type)) {
    child = child->next_sibling;
  }
  return child;
}

// An NVIDIA node's AMD display is an integrated one, not a GPU that Slurm hands out.
Objects find_gpus(const Objects& devices) {
  constexpr unsigned kDisplay = 0x03, kAccelerator = 0x12, kAmdConsoleChip = 0x515e;
  Objects gpus;
  for (const unsigned vendor : {kNvidia, kAmd}) {
    std::ranges::copy_if(devices, std::back_inserter(gpus), [&](hwloc_obj_t device) {
      const auto& pci = device->attr->pcidev;
      return pci.vendor_id == vendor && pci.device_id != kAmdConsoleChip &&
             (pci.class_id >> 8 == kDisplay || pci.class_id >> 8 == kAccelerator);
    });
    if (!gpus.empty()) break;
  }
  return gpus;
}

enum class NicKind { kNone, kPlain, kRdma, kFabric };

NicKind nic_kind(hwloc_obj_t device) {
  constexpr unsigned kNetwork = 0x02, kInfiniBand = 0x0207, kOmniPath = 0x0208, kOldInfiniBand = 0x0c06;
  const auto& pci = device->attr->pcidev;
  if (pci.class_id == kInfiniBand || pci.class_id == kOmniPath || pci.class_id == kOldInfiniBand) {
    return NicKind::kFabric;
  }
  if (pci.class_id >> 8 != kNetwork) return NicKind::kNone;
  // Slingshot and EFA present themselves as Ethernet.
  const bool slingshot = pci.vendor_id == kCray || (pci.vendor_id == kHpe && pci.device_id == 0x0371);
  if (slingshot || (pci.vendor_id == kAmazon && pci.device_id >> 4 == 0xefa)) return NicKind::kFabric;
  return os_device(device, HWLOC_OBJ_OSDEV_OPENFABRICS) != nullptr ? NicKind::kRdma : NicKind::kPlain;
}

Objects find_nics(const Objects& devices) {
  NicKind best = NicKind::kPlain;
  for (hwloc_obj_t device : devices) best = std::max(best, nic_kind(device));
  Objects nics;
  std::ranges::copy_if(devices, std::back_inserter(nics), [&](auto* one) { return nic_kind(one) == best; });
  return nics;
}

std::string nic_name(hwloc_obj_t nic) {
  for (const auto type : {HWLOC_OBJ_OSDEV_OPENFABRICS, HWLOC_OBJ_OSDEV_NETWORK}) {
    hwloc_obj_t named = os_device(nic, type);
    if (named != nullptr && named->name != nullptr) return named->name;
  }
  return pci_address(nic);
}

Words nearest_nics(hwloc_obj_t gpu, const Objects& nics) {
  Words names;
  for (hwloc_obj_t above = gpu; above != nullptr && names.empty(); above = above->parent) {
    for (hwloc_obj_t nic : nics) {
      hwloc_obj_t ancestor = nic;
      while (ancestor != nullptr && ancestor != above) ancestor = ancestor->parent;
      if (ancestor != nullptr) names.push_back(nic_name(nic));
    }
  }
  return names;
}

// The UUID comes from an export made with the vendor's library, or from NVIDIA's kernel driver.
void add_identity(Gpu& gpu, hwloc_obj_t device) {
  for (hwloc_obj_t child = device->io_first_child; child != nullptr; child = child->next_sibling) {
    for (const char* key : {"NVIDIAUUID", "AMDUUID"}) {
      if (const char* uuid = hwloc_obj_get_info_by_name(child, key)) gpu.uuid = uuid;
    }
  }
  const std::string driver_file = "/proc/driver/nvidia/gpus/" + gpu.address + "/information";
  for (const auto& line : split(read_file(driver_file).value_or(""), "\n")) {
    if (line.starts_with("Device Minor:")) gpu.minor = to_number(split(line, " \t").back());
    // The driver shows question marks until something has used the GPU.
    if (line.starts_with("GPU UUID:") && !line.ends_with('?')) gpu.uuid = split(line, " \t").back();
  }
  if (gpu.uuid.starts_with("GPU-")) gpu.uuid.erase(0, 4);
}

}  // namespace

Machine read_machine(const std::string& xml_file) {
  const Topology owner = load_topology(xml_file);
  hwloc_topology_t topology = owner.get();
  Machine machine{.allowed = to_cpu_set(hwloc_topology_get_allowed_cpuset(topology)),
                  .is_this_host = hwloc_topology_is_thissystem(topology) != 0};

  Objects cores = objects(topology, HWLOC_OBJ_CORE);
  if (cores.empty()) cores = objects(topology, HWLOC_OBJ_PU);
  const Objects nodes = objects(topology, HWLOC_OBJ_NUMANODE);
  for (hwloc_obj_t core : cores) machine.cores.push_back({to_cpu_set(core->cpuset), numa_of(core, nodes)});
  if (cores.empty()) {
    throw Refusal("the topology " + quote(xml_file) +
                  " lists no cores; export a whole one with `lstopo --of xml`");
  }

  Objects devices = objects(topology, HWLOC_OBJ_PCI_DEVICE);
  std::ranges::sort(devices, {}, [](hwloc_obj_t device) {
    const auto& pci = device->attr->pcidev;
    return std::array<unsigned, 4>{pci.domain, pci.bus, pci.dev, pci.func};
  });
  const Objects nics = find_nics(devices);
  for (hwloc_obj_t nic : nics) {
    const auto circles = circles_around(nic);
    machine.nics.push_back({nic_name(nic), circles.empty() ? CpuSet() : circles.front()});
  }
  for (hwloc_obj_t device : find_gpus(devices)) {
    Gpu gpu{.address = pci_address(device),
            .circles = circles_around(device),
            .nics = nearest_nics(device, nics)};
    add_identity(gpu, device);
    machine.gpus.push_back(std::move(gpu));
  }
  return machine;
}

}  // namespace strain::spank
