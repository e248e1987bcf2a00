#include "spank/node/pci.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "posix/folder.h"

namespace strain::spank {
namespace {

namespace fs = std::filesystem;

// Returns a device's host bridge and the PCI addresses below it, read from a link such as
// ../../devices/pci0000:c0/0000:c0:01.1/0000:c1:00.0/net/eth0. The result is empty for a device that is not
// on a PCI bus, or that is attached through USB.
Words pci_path(const fs::path& link) {
  std::error_code no_link;
  Words path;
  for (const std::string& part : split(fs::read_symlink(link, no_link).string(), "/")) {
    if (part.starts_with("usb")) return {};
    if (part.starts_with("pci") && part.find(':') != std::string::npos) {
      path = {part};
    } else if (!path.empty() && std::ranges::count(part, ':') == 2 && part[part.size() - 2] == '.') {
      path.push_back(part);
    }
  }
  return path;
}

std::string attribute(const fs::path& device, const char* name) {
  return join(split(read_file(device / name).value_or(""), "\n"), "");
}

unsigned hex_attribute(const fs::path& device, const char* name) {
  return std::strtoul(attribute(device, name).c_str(), nullptr, 16);
}

void add_names(std::vector<PciDevice>& devices, const std::string& folder, std::string PciDevice::*name) {
  for (const fs::path& link : entries_if_readable(folder)) {
    const Words path = pci_path(link);
    const auto device = std::ranges::find(devices, path.empty() ? "" : path.back(), &PciDevice::address);
    if (device != devices.end() && ((*device).*name).empty()) (*device).*name = link.filename();
  }
}

}  // namespace

std::vector<PciDevice> read_pci_devices(const std::string& root) {
  std::vector<PciDevice> devices;
  for (const fs::path& link : entries_if_readable(root + "/sys/bus/pci/devices")) {
    const unsigned class_id = hex_attribute(link, "class") >> 8, kind = class_id >> 8;
    if (kind != kNetworkClass && kind != kDisplayClass && kind != kAcceleratorClass &&
        class_id != kOldInfiniBand) {
      continue;
    }
    PciDevice device{.address = link.filename(),
                     .class_id = class_id,
                     .vendor = hex_attribute(link, "vendor"),
                     .model = hex_attribute(link, "device"),
                     .bridges = pci_path(link)};
    std::erase(device.bridges, device.address);
    if (const auto cpus = parse_cpu_list(attribute(link, "local_cpulist"))) device.localities = {*cpus};
    devices.push_back(std::move(device));
  }
  add_names(devices, root + "/sys/class/infiniband", &PciDevice::rdma_name);
  add_names(devices, root + "/sys/class/net", &PciDevice::net_name);
  return devices;
}

std::string render_node_of(const std::string& address) {
  for (const fs::path& entry : entries_if_readable("/sys/bus/pci/devices/" + address + "/drm")) {
    if (entry.filename().string().starts_with("renderD")) return "/dev/dri" / entry.filename();
  }
  return "";
}

}  // namespace strain::spank
