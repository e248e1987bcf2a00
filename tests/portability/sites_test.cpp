// Tests the example plugstack.conf lines of docs/install.md with Slurm and the plugin.
#include <regex>

#include "tests/cluster/probe.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

// Returns the plugstack.conf line under a heading of that page, with the built plugin's path substituted.
std::string documented_line(const std::string& heading) {
  const std::string page = contents(source_dir() / "docs/install.md");
  const size_t section = page.find("### " + heading + "\n");
  REQUIRE(section != std::string::npos);
  const std::string text = page.substr(section, page.find("\n##", section) - section);
  std::smatch line;
  REQUIRE(std::regex_search(text, line, std::regex(R"(\noptional \S+/spank_strain\.so( .*))")));
  return "optional " + plugin_path() + line.str(1);
}

TEST_CASE("under Slurm, each site's example line gives tasks the variables that the page promises") {
  skip_unless_root();
  struct Site {
    std::string heading, interface;
    std::map<std::string, std::string> variables;
  };
  const std::vector<Site> sites{
      {"InfiniBand",
       "ib0",
       {{"NCCL_SOCKET_IFNAME", "ib0"}, {"NCCL_IB_HCA", "=mlx5_0,mlx5_1"}, {"NCCL_NET", "IB"}}},
      {"Cray with Slingshot",
       "hsn0",
       {{"NCCL_SOCKET_IFNAME", "hsn0"},
        {"NCCL_NET_PLUGIN", "/opt/aws-ofi-nccl/lib/libnccl-net-ofi.so"},
        {"FI_MR_CACHE_MONITOR", "userfaultfd"}}},
      {"AMD GPUs",
       "hsn0",
       {{"NCCL_NET_PLUGIN", "/opt/aws-ofi-nccl/lib/librccl-net.so"}, {"NCCL_CROSS_NIC", "1"}}},
  };
  const Cluster cluster({.gpus = 0});
  std::string present = "eth0";
  for (const Site& site : sites) {
    INFO(site.heading);
    for (const int node : {1, 2}) {
      cluster.run_on(
          node, {"sh", "-ec", "ip link set $0 down; ip link set $0 name $1 up", present, site.interface});
    }
    present = site.interface;
    cluster.set_plugstack(documented_line(site.heading));
    CHECK_THAT(cluster.run_ok({strainctl_path(), "check", "--no-probe"}).out, !has("settings"));
    const ProbedStep step = probe(cluster, words("srun -N2 --deepspeed"));
    CHECK_THAT(step.outcome.err, !has("strain"));
    CHECK(step.all("GLOO_SOCKET_IFNAME") == site.interface + " " + site.interface);
    for (const auto& [name, value] : site.variables) CHECK(step.tasks.at(1)[name] == value);
  }
}

TEST_CASE("under Slurm, strainctl check accepts a site's own MpiDefault") {
  if (!slurm_has_pmix()) skip("this Slurm has no PMIx plugin");
  const Cluster cluster({.nodes = 1, .slurm_conf = "MpiDefault=pmi2"});
  CHECK_THAT(cluster.run_ok({strainctl_path(), "check"}).out,
             has("MpiDefault=pmi2 stays") && !has("tasks start without it"));
}

}  // namespace
}  // namespace strain::test
