// Tests the meters on made-up /proc and /sys trees, and on the stand-in for NVML.
#include <unistd.h>

#include "spank/usage/gpu_meter.h"
#include "spank/usage/process_meter.h"
#include "spank/usage/step_memory.h"
#include "spank/usage/traffic_meter.h"
#include "tests/support/catch.h"
#include "tests/usage/stand_in_nvml.h"

namespace strain::test {
namespace {

using namespace spank;
using namespace spank::usage;

struct FakeProcess {
  int own_seconds = 0, children_seconds = 0, waited_seconds = 0;
  int anonymous_mebibytes = 0, peak_mebibytes = 0;
  std::string children;
  std::string state = "R";
  std::string flags = "4194304";
};

// Every process also maps 100 MiB of files and 1 MiB of shared memory.
void write_process(const ScratchDir& root, int pid, const FakeProcess& process) {
  const auto ticks = [](int seconds) { return std::to_string(seconds * sysconf(_SC_CLK_TCK)); };
  const auto size = [](int mebibytes) { return "\t  " + std::to_string(mebibytes * 1024) + " kB\n"; };
  const std::string id = std::to_string(pid), folder = "proc/" + id;
  root.write(folder + "/stat", id + " (a) b (c) " + process.state + " 1 1 1 0 -1 " + process.flags +
                                   " 9 9 9 9 " + ticks(process.own_seconds) + " 0 0 " +
                                   ticks(process.children_seconds) + " 20 0 1 0 77\n");
  const int resident = process.anonymous_mebibytes + 101;
  root.write(folder + "/status", "Name:\ta\nVmHWM:" + size(std::max(resident, process.peak_mebibytes + 101)) +
                                     "VmRSS:" + size(resident) +
                                     "RssAnon:" + size(process.anonymous_mebibytes) + "RssFile:" + size(100) +
                                     "RssShmem:" + size(1));
  root.write(folder + "/task/" + id + "/children", process.children);
  root.write(folder + "/task/" + id + "/schedstat",
             "5 " + std::to_string(process.waited_seconds) + "000000000 7\n");
}

TEST_CASE("a rank's time includes its descendants, and keeps that of those that have ended") {
  const ScratchDir root;
  write_process(root, 10, {.own_seconds = 1, .waited_seconds = 1, .children = "11 "});
  write_process(root, 11, {.own_seconds = 2, .waited_seconds = 3, .children = "12 "});
  write_process(root, 12, {.own_seconds = 4});
  write_process(root, 13, {.own_seconds = 1000});
  ProcessMeter meter(10, root.path());
  ProcessSample sample = meter.sample().value();
  CHECK(sample.cpu_seconds == 7);
  CHECK(sample.waiting_seconds == 4);

  // The child has gone, but its time has not reached its parent yet.
  std::filesystem::remove_all(root / "proc/11");
  CHECK(meter.sample().value().cpu_seconds == 7);

  write_process(root, 10, {.own_seconds = 2, .children_seconds = 8, .waited_seconds = 2});
  sample = meter.sample().value();
  CHECK(sample.cpu_seconds == 10);
  CHECK(sample.waiting_seconds == 5);
  CHECK_FALSE(sample.ended);

  write_process(root, 10, {.state = "Z"});
  CHECK(meter.sample().value().ended);
  CHECK_FALSE(ProcessMeter(14, root.path()).sample());
}

TEST_CASE("memory leaves out mapped files, and a peak between two samples counts once") {
  const ScratchDir root;
  write_process(root, 10, {.anonymous_mebibytes = 20, .children = "11 "});
  write_process(root, 11, {.anonymous_mebibytes = 30});
  ProcessMeter meter(10, root.path());
  ProcessSample sample = meter.sample().value();
  CHECK(sample.memory_bytes == 52 * kMebibyte);
  CHECK(sample.spike_bytes == 0);

  write_process(root, 11, {.anonymous_mebibytes = 30, .peak_mebibytes = 530});
  CHECK(meter.sample().value().spike_bytes == 500 * kMebibyte);
  CHECK(meter.sample().value().spike_bytes == 0);
}

TEST_CASE("a task's memory counts only after exec, and a forked worker's at once") {
  const ScratchDir root;
  write_process(root, 10, {.anonymous_mebibytes = 20, .children = "11 ", .flags = "4194368"});
  write_process(root, 11, {.anonymous_mebibytes = 30, .flags = "4194368"});
  CHECK(ProcessMeter(10, root.path()).sample().value().memory_bytes == 31 * kMebibyte);
}

TEST_CASE("the step's cgroup is found under v1 and v2, and its page cache does not count") {
  const ScratchDir root;
  const Environment slurm(Environment::Variables{{"SLURM_STEP_ID", "1"}});
  const auto measured = [&](const std::string& groups) {
    root.write("proc/self/cgroup", groups);
    return cgroup_memory_bytes(find_memory_statistics(slurm, root.path()));
  };
  root.write("sys/fs/cgroup/scope/job_7/step_1/memory.stat", "anon 9000\n");
  root.write("sys/fs/cgroup/scope/job_7/step_1/user/memory.stat",
             "anon 100\nfile 5000\nshmem 20\nanon_thp 64\n");
  root.write("sys/fs/cgroup/memory/slurm/job_7/step_1/memory.stat",
             "rss 1\nshmem 1\ntotal_cache 5000\ntotal_rss 300\ntotal_shmem 40\n");
  root.write("sys/fs/cgroup/scope/memory.stat", "anon 9000\n");
  CHECK(measured("0::/scope/job_7/step_1/user/task_0\n") == 120);
  CHECK(measured("5:cpuset:/slurm/job_7/step_1\n4:memory:/slurm/job_7/step_1\n0::/\n") == 340);
  CHECK_FALSE(measured("0::/scope\n"));
  CHECK_FALSE(measured("0::/scope/job_7/step_10/user/task_0\n"));
}

// Gives every interface these counts.
void write_interfaces(const ScratchDir& root, const Words& names, int64_t sent, int64_t received) {
  std::string text = "Inter-|   Receive |  Transmit\n face |bytes    packets|bytes    packets\n";
  for (const std::string& name : names) {
    text += join({"  " + name + ":" + std::to_string(received), "1 0 0 0 0 0 0", std::to_string(sent),
                  "1 0 0 0 0 0 0\n"},
                 " ");
  }
  root.write("proc/net/dev", text);
}

TEST_CASE("TCP is counted once on a bond, and not on loopback") {
  const ScratchDir root;
  const Words names{"lo", "eth0", "eth1", "bond0"};
  write_interfaces(root, names, 1000, 2000);
  const TrafficMeter meter({{.name = "lo"}, {.name = "bond0"}, {.name = "bond0:1"}}, root.path());
  write_interfaces(root, names, 1300, 6'000'002'000);
  CHECK(meter.read() == Traffic{.tcp_sent_bytes = 300, .tcp_received_bytes = 6e9});
  write_interfaces(root, names, 0, 0);
  CHECK(meter.read() == Traffic{.tcp_sent_bytes = 0, .tcp_received_bytes = 0});
}

TEST_CASE("RDMA is counted on each kind of adapter, without the TCP that it carries") {
  struct Adapter {
    std::string folder, sent, received, interface_type, suffix;
    double sent_bytes, received_bytes;
  };
  const std::string port = "ports/1/counters/port_", efa = "ports/1/hw_counters/",
                    cxi = "device/telemetry/hni_sts_";
  const Adapter adapter =
      GENERATE_COPY(Adapter{"infiniband/ib", port + "xmit_data", port + "rcv_data", "32", "", 3700, 7600},
                    Adapter{"infiniband/roce", port + "xmit_data", port + "rcv_data", "1", "", 4000, 8000},
                    Adapter{"infiniband/efa", efa + "tx_bytes", efa + "rx_bytes", "1", "", 1000, 2000},
                    Adapter{"cxi/cxi0", cxi + "tx_ok_octets", cxi + "rx_ok_octets", "1",
                            "@1700000000.000000001", 700, 1600});
  CAPTURE(adapter.folder);
  const ScratchDir root;
  const std::string folder = "sys/class/" + adapter.folder + "/";
  const auto count = [&](int sent, int received) {
    root.write(folder + adapter.sent, std::to_string(sent) + adapter.suffix + "\n");
    root.write(folder + adapter.received, std::to_string(received) + adapter.suffix + "\n");
  };
  root.write(folder + "device/net/fast0/type", adapter.interface_type + "\n");
  count(50, 50);
  write_interfaces(root, {"fast0"}, 10, 10);
  const TrafficMeter meter({{.name = "fast0"}}, root.path());
  count(1050, 2050);
  write_interfaces(root, {"fast0"}, 310, 410);
  CHECK(meter.read() == Traffic{300, 400, adapter.sent_bytes, adapter.received_bytes});
}

TEST_CASE("each of a node's GPUs is measured by one task that can see it") {
  const auto measured = [](const NodeGpus& gpus, int task) {
    const Environment slurm({{"SLURM_LOCALID", std::to_string(task)},
                             {"SLURM_PROCID", std::to_string(8 + task)},
                             {"SLURMD_NODENAME", "n1"}});
    Words texts;
    for (const GpuFigures& gpu : gpus_to_measure({}, gpus, slurm))
      texts.push_back(join({gpu.id, gpu.rank ? std::to_string(*gpu.rank) : "none"}, ":"));
    return join(texts, " ");
  };
  const NodeGpus unbound{.granted = 3, .views = {{"a", "b", "c"}, {"a", "b", "c"}}};
  CHECK(measured(unbound, 0) == "a:8 c:none");
  CHECK(measured(unbound, 1) == "b:9");
  const NodeGpus bound{.granted = 4, .views = {{"a", "b"}, {"c", "d"}}};
  CHECK(measured(bound, 0) == "a:8 b:none");
  CHECK(measured(bound, 1) == "c:9 d:none");
  CHECK(measured({}, 0).empty());
}

TEST_CASE("a GPU's use is weighted by time, its memory is the peak, and its energy is the step's") {
  const std::string id = GENERATE("3", "0000:c1:00.0", "GPU-12ab");
  const StandInNvml nvml;
  setenv("STAND_IN_NVML", nvml.path().c_str(), 1);
  nvml.set(id, 0, 1, 9'000'000);
  GpuMeter meter({{.id = id}}, StandInNvml::library());
  nvml.set(id, 100, 60, 9'000'500);
  meter.sample(3);
  nvml.set(id, 20, 2, 9'000'700);
  meter.sample(1);
  CHECK(meter.figures().at(0) == GpuFigures{.id = id,
                                            .model = "Stand-in \"80GB\"",
                                            .busy_percent = 80,
                                            .peak_memory_bytes = 60 * kGibibyte,
                                            .memory_bytes = 80 * kGibibyte,
                                            .energy_joules = 700});
}

TEST_CASE("what NVML cannot measure stays unknown, with the reason") {
  const StandInNvml nvml;
  setenv("STAND_IN_NVML", nvml.path().c_str(), 1);
  nvml.write("MIG-1/used", "1024");
  const auto measured = [](const std::string& id, const std::string& library = StandInNvml::library()) {
    GpuMeter meter({{.id = id}}, library);
    meter.sample(1);
    CHECK_FALSE(meter.figures().at(0).busy_percent);
    CHECK_FALSE(meter.figures().at(0).energy_joules);
    return meter.figures().at(0);
  };
  CHECK(measured("MIG-1").peak_memory_bytes == 1024);
  CHECK(measured("MIG-1").problem == "nvmlDeviceGetUtilizationRates: Not Supported");
  CHECK(measured("7").problem == "nvmlDeviceGetHandleByIndex_v2: Not Found");
  CHECK_THAT(measured("0", nvml / "absent.so").problem, has("absent.so: cannot open"));
  CHECK(measured("0", "libm.so.6").problem == "this driver's NVML has no nvmlInit_v2");
  unsetenv("STAND_IN_NVML");
  CHECK(measured("0").problem == "nvmlInit_v2: Driver Not Loaded");
}

}  // namespace
}  // namespace strain::test
