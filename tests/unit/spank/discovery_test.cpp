// Tests that reading PCI devices from sysfs gives the same machine as hwloc's own export of the host.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <random>

#include "spank/node/discovery.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

using namespace strain::spank;
using namespace strain::test;
namespace fs = std::filesystem;

namespace {

std::string hex(unsigned number, int digits) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "%0*x", digits, number);
  return text.data();
}

// The /sys of a fake machine. It has two sockets, each with two NUMA nodes of four cores, and a random PCI
// tree.
class FakeSysfs {
 public:
  explicit FakeSysfs(unsigned seed) : random_(seed) {
    root_.write("sys/devices/system/cpu/online", "0-15\n");
    root_.write("sys/devices/system/node/online", "0-3\n");
    root_.write("proc/cpuinfo", "");
    for (int cpu = 0; cpu < 16; ++cpu) {
      const std::string folder = "sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/";
      root_.write(folder + "core_id", std::to_string(cpu));
      root_.write(folder + "physical_package_id", std::to_string(cpu / 8));
      root_.write(folder + "thread_siblings", hex(1U << cpu, 8));
      root_.write(folder + "core_siblings", hex(0xffU << cpu / 8 * 8, 8));
      root_.write("sys/devices/system/node/node" + std::to_string(cpu / 4) + "/cpumap",
                  hex(0xfU << cpu / 4 * 4, 8));
    }
    for (const char* folder : {"bus/pci/devices", "class/net", "class/infiniband"}) {
      fs::create_directories(root_.path() / "sys" / folder);
    }
    for (unsigned roots = 1 + random_() % 5; roots > 0; --roots) {
      // The bus is local to a NUMA node, a socket, all CPUs or (as some firmware reports) no CPUs.
      const unsigned width = std::array{4U, 4U, 8U, 16U, 0U}[random_() % 5];
      first_cpu_ = width == 0 ? 0 : random_() % (16 / width) * width;
      cpu_count_ = width;
      const unsigned bus = next_bus_++;
      add_bus("devices/pci0000:" + hex(bus, 2), bus, 0);
    }
  }

  const ScratchDir& root() const { return root_; }

 private:
  struct Kind {
    unsigned class_id;
    unsigned vendor;
    const char* names;  // the folder of /sys/class in which the kernel names it, if any
  };

  void add_bus(const std::string& parent, unsigned bus, int depth) {
    constexpr std::array<Kind, 6> kKinds{{{0x0302, 0x10de, nullptr},
                                          {0x0302, 0x10de, nullptr},
                                          {0x0200, 0x8086, "net"},
                                          {0x0200, 0x15b3, "infiniband"},
                                          {0x0200, 0x15b3, nullptr},
                                          {0x0108, 0x144d, nullptr}}};
    for (unsigned slot = 1 + random_() % 3; slot > 0; --slot) {
      const std::string address = "0000:" + hex(bus, 2) + ":" + hex(slot, 2) + ".0";
      const std::string folder = (fs::path(parent) / address).string();
      std::string configuration(256, '\0');
      Kind kind = kKinds[random_() % kKinds.size()];
      if (depth < 2 && random_() % 2 == 0) {
        kind = {0x0604, 0x1000, nullptr};
        const unsigned below = next_bus_++;
        add_bus(folder, below, depth + 1);
        configuration[0x0e] = 1;
        configuration.replace(
            0x18, 3, {static_cast<char>(bus), static_cast<char>(below), static_cast<char>(next_bus_ - 1)});
      }
      add_device(folder, address, kind, configuration);
    }
  }

  void add_device(const std::string& folder, const std::string& address, const Kind& kind,
                  const std::string& configuration) {
    const auto write = [&](const char* name, const std::string& text) {
      root_.write("sys/" + folder + "/" + name, text);
    };
    write("config", configuration);
    write("class", "0x" + hex(kind.class_id << 8, 6) + "\n");
    write("vendor", "0x" + hex(kind.vendor, 4) + "\n");
    write("device", "0x1234\n");
    write("local_cpus", hex(((1U << cpu_count_) - 1) << first_cpu_, 8) + "\n");
    write("local_cpulist", cpu_count_ == 0 ? "\n"
                                           : std::to_string(first_cpu_) + "-" +
                                                 std::to_string(first_cpu_ + cpu_count_ - 1) + "\n");
    fs::create_symlink("../../../" + folder, root_ / ("sys/bus/pci/devices/" + address));
    if (kind.names == nullptr) return;
    const fs::path name = fs::path(kind.names) / ("port" + std::to_string(named_++));
    fs::create_directories(root_.path() / "sys" / folder / name);
    fs::create_symlink("../.." / (folder / name), root_.path() / "sys/class" / name);
  }

  ScratchDir root_;
  std::mt19937 random_;
  unsigned next_bus_ = 0;
  unsigned first_cpu_ = 0;
  unsigned cpu_count_ = 0;
  int named_ = 0;
};

std::string describe(const Machine& machine) {
  std::string text;
  for (const Core& core : machine.cores) text += cpu_list(core.cpus) + "@" + std::to_string(core.numa) + " ";
  for (const Nic& nic : machine.nics) text += "\nnic " + nic.name + " " + cpu_list(nic.cpus);
  for (const Gpu& gpu : machine.gpus) {
    text += "\ngpu " + gpu.address + " " + join(gpu.nics, ",");
    for (const CpuSet& locality : gpu.localities) text += " " + cpu_list(locality);
  }
  return text;
}

Machine read_live(const FakeSysfs& host) {
  setenv("HWLOC_FSROOT", host.root().path().c_str(), 1);
  Machine machine = read_machine();
  unsetenv("HWLOC_FSROOT");
  return machine;
}

Machine read_exported(const FakeSysfs& host) {
  const std::string file = host.root() / "export.xml";
  run_ok({"lstopo-no-graphics", "--force", file},
         {{{"HWLOC_FSROOT", host.root().path()}, {"HWLOC_COMPONENTS", "linux,stop"}}});
  return read_machine(file);
}

}  // namespace

TEST_CASE("reading sysfs gives the same machine as hwloc's own scan of the PCI bus") {
  size_t gpus_with_a_choice = 0;
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    const FakeSysfs host(seed);
    const Machine live = read_live(host);
    REQUIRE(live.cores.size() == 16);
    REQUIRE(describe(live) == describe(read_exported(host)));
    for (const Gpu& gpu : live.gpus) gpus_with_a_choice += gpu.nics.size() < live.nics.size() ? 1 : 0;
  }
  CHECK(gpus_with_a_choice > 40);
}

TEST_CASE("hwloc still corrects the firmware where a site tells it to") {
  const FakeSysfs host(2);
  setenv("HWLOC_PCI_LOCALITY", "0000 0x3000", 1);
  const Machine machine = read_live(host);
  unsetenv("HWLOC_PCI_LOCALITY");
  CHECK(cpu_list(machine.gpus.at(0).localities.at(0)) == "12-13");
}
