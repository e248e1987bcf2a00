// Tests the checks for Slingshot and EFA, with fake sysfs trees and fake libraries.
#include <pwd.h>
#include <unistd.h>

#include "tests/cluster/probe.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using Variables = std::map<std::string, std::optional<std::string>>;

// A node's root folder. Its lib/ is the library path, and holds libfabric.
class FakeNode : public ScratchDir {
 public:
  explicit FakeNode(const std::string& network, const std::string& gpu_driver = "nvidia") {
    write("sys/module/" + gpu_driver + "/refcnt", "0\n");
    add_library("fabric", "libfake_fabric.so");
    if (network == "Slingshot") {
      write("sys/class/cxi/cxi0/device/vendor", "0x17db\n");
      write("dev/cxi0", "");
    } else if (network == "EFA") {
      write("sys/class/infiniband/rdmap16s27/device/vendor", "0x1d0f\n");
      write("sys/class/infiniband/rdmap16s27/ports/1/state", "4: ACTIVE\n");
      write("dev/infiniband/uverbs0", "");
    }
  }

  std::string add_library(const std::string& fake, const std::string& name) const {
    return write("lib/" + name, contents(build_dir() / ("tests/lib/libfake_" + fake + ".so")));
  }

  // Returns the network's name if NCCL can use it, and otherwise the warning.
  std::string finding(Variables variables = {}) const {
    variables.emplace("LD_LIBRARY_PATH", *this / "lib");
    for (const char* name : {"NCCL_NET", "NCCL_NET_PLUGIN", "NCCL_CONF_FILE"})
      variables.emplace(name, std::nullopt);
    return run_ok({build_dir() / "tests/bin/inspect_fabric", path()}, {.environment = variables}).out;
  }
};

TEST_CASE("Slingshot and EFA get a warning until NCCL can load a plugin that uses libfabric") {
  const std::string network = GENERATE("Slingshot", "EFA");
  const FakeNode node(network);
  CHECK_THAT(node.finding(), has("NCCL would use sockets (TCP)") && has(network + " device") &&
                                 has("libnccl-net.so: cannot open") && has("aws-ofi-nccl"));
  CHECK_THAT(node.finding({{"NCCL_NET", "AWS Libfabric"}}),
             has("NCCL would not start") && has("aws-ofi-nccl"));

  // This imitates a container that was built for InfiniBand.
  node.add_library("other_plugin", "libnccl-net.so");
  CHECK_THAT(node.finding(), has("libnccl-net.so, does not use libfabric"));

  node.add_library("ofi_plugin", "libnccl-net.so");
  CHECK(node.finding() == network);
  CHECK(node.finding({{"NCCL_NET", "AWS Libfabric"}, {"NCCL_IB_DISABLE", "1"}}) == network);
  CHECK_THAT(node.finding({{"NCCL_NET", "socket"}}), has("would use sockets") && has("NCCL_NET asks"));
  CHECK_THAT(node.finding({{"NCCL_NET", "IB"}}), has("would not start") && has("NCCL_NET asks"));

  fs::remove_all(node / "dev");
  CHECK_THAT(node.finding(),
             has(network == "EFA" ? "cannot open /dev/infiniband/uverbs*" : "cannot open /dev/cxi*"));
}

TEST_CASE("NCCL_NET_PLUGIN is a suffix, a file name, a path, a list of those, or none") {
  const FakeNode node("EFA");
  const std::string path = node.add_library("ofi_plugin", "libnccl-net-ofi.so");
  node.add_library("other_plugin", "libnccl-net-ucx.so");
  const auto with = [&](const std::string& value) { return node.finding({{"NCCL_NET_PLUGIN", value}}); };
  CHECK_THAT(node.finding(), has("Set NCCL_NET_PLUGIN=ofi"));
  for (const std::string& value : Command{"ofi", "libnccl-net-ofi.so", path, "absent,,ucx,ofi"})
    CHECK(with(value) == "EFA");
  for (const char* value : {"none", "None", ""})
    CHECK_THAT(with(value), has("turns its libfabric plugin off"));
  CHECK_THAT(with("aws"), has("(libnccl-net-aws.so: cannot open"));
  CHECK_THAT(with("libaws.so"), has("(libaws.so: cannot open"));

  fs::remove(node / "lib/libfake_fabric.so");
  CHECK_THAT(with("ofi,absent"), has("(libfake_fabric.so: cannot open"));
}

TEST_CASE("NCCL's settings come from the environment, then the user's file, then the site's") {
  const FakeNode node("Slingshot");
  node.add_library("ofi_plugin", "libnccl-net-ofi.so");
  node.write("etc/nccl.conf", "#NCCL_NET=Socket\nNCCL_NET_PLUGIN=ofi\nNCCL_NET_PLUGIN=none\n");
  CHECK(node.finding() == "Slingshot");
  node.write(fs::path(getpwuid(getuid())->pw_dir).relative_path().append(".nccl.conf").string(),
             "NCCL_NET_PLUGIN=home");
  CHECK_THAT(node.finding(), has("libnccl-net-home.so"));
  CHECK(node.finding({{"NCCL_CONF_FILE", node.write("empty.conf", "")}}) == "Slingshot");
  CHECK(node.finding({{"NCCL_NET_PLUGIN", "ofi"}}) == "Slingshot");
}

TEST_CASE("a node with AMD GPUs needs RCCL's plugin, and one with only Ethernet needs none") {
  const FakeNode node("Slingshot", "amdgpu");
  node.add_library("ofi_plugin", "libnccl-net.so");
  CHECK_THAT(node.finding(), has("RCCL would use sockets") && has("librccl-net.so: cannot open"));
  node.add_library("ofi_plugin", "librccl-net.so");
  CHECK(node.finding() == "Slingshot");
  CHECK(FakeNode("Ethernet").finding().empty());
}

TEST_CASE("under Slurm, strainctl check names the nodes where NCCL would fall back to TCP") {
  skip_unless_root();
  const Cluster cluster;
  const FakeNode ethernet("Ethernet"), efa("EFA");
  fs::create_directory(ethernet / "sys/class");
  for (const std::string folder : {"sys/class", "sys/module"}) {
    cluster.run_on(1, {"mount", "--bind", ethernet / folder, "/" + folder});
    cluster.run_on(2, {"mount", "--bind", efa / folder, "/" + folder});
  }
  const Command check{strainctl_path(), "check"};
  CHECK_THAT(cluster.run_ok(check).out, has("ok      network   on 1 node of main, there is no RDMA") &&
                                            has("warning network   on n2, NCCL would use sockets (TCP)") &&
                                            has("libnccl-net.so: cannot open"));

  // The plugin is found through the caller's library path and the site's setting. Only the device files are
  // missing.
  efa.add_library("ofi_plugin", "libnccl-net-ofi.so");
  cluster.set_plugstack("optional " + plugin_path() + " env=NCCL_NET_PLUGIN=ofi");
  CHECK_THAT(cluster.run_ok(check, {.environment = {{"LD_LIBRARY_PATH", efa / "lib"}}}).out,
             !has("libfabric"));
}

}  // namespace
}  // namespace strain::test
