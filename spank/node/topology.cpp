#include "spank/node/topology.h"

#include <hwloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "posix/environment.h"
#include "spank/base/environment.h"

namespace strain::spank {
namespace {

using Handle = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using Objects = std::vector<hwloc_obj_t>;

// Returns the folder that hwloc uses in place of "/", or "" normally.
std::string file_system_root() { return environment_variable("HWLOC_FSROOT"); }

// Returns whether hwloc would locate the PCI devices differently from the kernel. It does so if its variables
// tell it to, or if it has a built-in correction for this board's firmware.
bool hwloc_overrules_kernel() {
  const Environment own(environ);
  const auto overrules = [](const auto& variable) {
    const std::string& name = variable.first;
    return name == "HWLOC_XMLFILE" || name == "HWLOC_SYNTHETIC" || name.starts_with("HWLOC_PCI_");
  };
  return std::ranges::any_of(own.variables(), overrules) ||
         read_file(file_system_root() + "/sys/class/dmi/id/board_name")
             .value_or("")
             .starts_with("HPE CRAY EX235A");
}

Handle load_topology(const std::string& xml_file, bool with_devices) {
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) throw Refusal("hwloc cannot start");
  Handle topology(raw, hwloc_topology_destroy);
  hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  if (with_devices) hwloc_topology_set_io_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  // sysfs has all that we need. These components would start vendors' drivers, or run code on every CPU in
  // turn.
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

// Returns the smallest NUMA node of ordinary memory that contains the core. hwloc also lists GPU memory and
// HBM as NUMA nodes, and marks them with a subtype.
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

// Appends the CPU sets of `inner` and of its ancestors. `localities` may already hold one set that is
// narrower than `inner`.
std::vector<CpuSet> localities_from(hwloc_obj_t inner, std::vector<CpuSet> localities = {}) {
  for (hwloc_obj_t above = inner; above != nullptr; above = above->parent) {
    if (above->cpuset == nullptr) continue;
    const CpuSet cpus = to_cpu_set(above->cpuset);
    if (cpus.any() && (localities.empty() || localities.back() != cpus)) localities.push_back(cpus);
  }
  return localities;
}

std::vector<PciDevice> devices_from_kernel(hwloc_topology_t topology) {
  hwloc_obj_t root = hwloc_get_root_obj(topology);
  const CpuSet all = to_cpu_set(root->cpuset);
  std::vector<PciDevice> devices = read_pci_devices(file_system_root());
  for (PciDevice& device : devices) {
    const CpuSet nearest = device.localities.empty() || !intersects(device.localities[0], all)
                               ? all
                               : device.localities[0] & all;
    hwloc_obj_t smallest_container = root;
    for (hwloc_obj_t child = root->first_child; child != nullptr;) {
      const bool covers = (nearest & ~to_cpu_set(child->cpuset)).none();
      if (covers) smallest_container = child;
      child = covers ? child->first_child : child->next_sibling;
    }
    device.localities = localities_from(smallest_container, {nearest});
  }
  return devices;
}

PciDevice describe_device(hwloc_obj_t object) {
  const auto& pci = object->attr->pcidev;
  std::array<char, 32> address{};
  std::snprintf(address.data(), address.size(), "%04x:%02x:%02x.%x", pci.domain, pci.bus, pci.dev, pci.func);
  PciDevice device{.address = address.data(),
                   .class_id = pci.class_id,
                   .vendor = pci.vendor_id,
                   .model = pci.device_id,
                   .localities = localities_from(object)};
  for (hwloc_obj_t above = object->parent; above->cpuset == nullptr; above = above->parent) {
    device.bridges.insert(device.bridges.begin(), std::to_string(above->gp_index));
  }
  for (hwloc_obj_t child = object->io_first_child; child != nullptr; child = child->next_sibling) {
    // An XML export has these keys if it was made with the vendor's library.
    for (const char* key : {"NVIDIAUUID", "AMDUUID"}) {
      if (const char* uuid = hwloc_obj_get_info_by_name(child, key)) device.uuid = uuid;
    }
    if (child->type != HWLOC_OBJ_OS_DEVICE || child->name == nullptr) continue;
    const auto type = child->attr->osdev.type;
    if (type == HWLOC_OBJ_OSDEV_OPENFABRICS && device.rdma_name.empty()) device.rdma_name = child->name;
    if (type == HWLOC_OBJ_OSDEV_NETWORK && device.net_name.empty()) device.net_name = child->name;
  }
  return device;
}

}  // namespace

Topology read_topology(const std::string& xml_file) {
  const bool devices_from_hwloc = !xml_file.empty() || hwloc_overrules_kernel();
  const Handle owner = load_topology(xml_file, devices_from_hwloc);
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

  if (!devices_from_hwloc) return {std::move(machine), devices_from_kernel(topology)};
  std::vector<PciDevice> devices;
  std::ranges::transform(objects(topology, HWLOC_OBJ_PCI_DEVICE), std::back_inserter(devices),
                         describe_device);
  return {std::move(machine), std::move(devices)};
}

}  // namespace strain::spank
