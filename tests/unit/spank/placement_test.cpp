#include "spank/placement/placement.h"

#include <algorithm>
#include <random>

#include "spank/node/discovery.h"
#include "spank/placement/grant.h"
#include "tests/cluster/probe.h"
#include "tests/support/catch.h"

using namespace strain::spank;
using namespace strain::test;

namespace {

CpuSet cpus(const std::string& list) { return parse_cpu_list(list).value(); }

Machine synthetic_machine(const std::string& shape, int gpus_per_numa) {
  return read_machine(write_topology(ScratchDir(), shape, gpus_per_numa));
}

std::string layout(const std::vector<Placement>& placements) {
  Words lists;
  for (const Placement& placement : placements) lists.push_back(cpu_list(placement.cpus));
  return join(lists, " ");
}

std::vector<GpuIndex> first_gpus(size_t count) {
  std::vector<GpuIndex> gpus;
  while (gpus.size() < count) gpus.emplace_back(gpus.size());
  return gpus;
}

class RandomInts {
 public:
  explicit RandomInts(unsigned seed) : engine_(seed) {}
  int between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }

 private:
  std::mt19937 engine_;
};

// Each GPU is attached to a random NUMA node, to a socket, or to the whole machine. The hardware threads of a
// core have numbers that are far apart.
Machine random_machine(RandomInts& random) {
  const int sockets = random.between(1, 3), nodes = random.between(1, 3), cores = random.between(1, 6),
            threads = random.between(1, 4);
  const int total = sockets * nodes * cores;
  Machine machine;
  std::vector<CpuSet> node_cpus(static_cast<size_t>(sockets) * nodes), socket_cpus(sockets);
  for (int core = 0; core < total; ++core) {
    CpuSet own;
    for (int thread = 0; thread < threads; ++thread) own.set(core + thread * total);
    machine.cores.push_back({own, core / cores * 2});
    for (CpuSet* around : {&node_cpus[core / cores], &socket_cpus[core / cores / nodes], &machine.allowed})
      *around |= own;
  }
  const int nearest_level = random.between(0, 2);
  for (int count = random.between(0, 8); count > 0; --count) {
    const int node = random.between(0, sockets * nodes - 1);
    const std::vector<CpuSet> localities{node_cpus[node], socket_cpus[node / nodes], machine.allowed};
    machine.gpus.push_back({.localities = {localities.begin() + nearest_level, localities.end()}});
  }
  return machine;
}

// Checks the properties that every default placement must have.
void check_invariants(const Machine& machine, const CpuSet& granted, const std::vector<GpuIndex>& gpus,
                      int tasks) {
  const auto placements = place(machine, granted, gpus, tasks);
  INFO("granted " << cpu_list(granted) << ", placed " << layout(placements));
  const auto cores_in = [&](const CpuSet& set) {
    return static_cast<int>(
        std::ranges::count_if(machine.cores, [&](const Core& core) { return intersects(core.cpus, set); }));
  };
  const int cores = cores_in(granted);
  REQUIRE(std::ssize(placements) == tasks);
  bool whole_and_even = true;
  for (const Core& core : machine.cores) {
    const CpuSet part = core.cpus & granted;
    const auto touching =
        std::ranges::count_if(placements, [&](auto& one) { return intersects(one.cpus, core.cpus); });
    const auto holding =
        std::ranges::count_if(placements, [&](auto& one) { return (one.cpus & core.cpus) == part; });
    whole_and_even &= part.none() ? touching == 0
                                  : touching == holding && touching >= std::max(1, tasks / cores) &&
                                        touching <= (tasks + cores - 1) / cores;
  }
  REQUIRE(whole_and_even);
  for (const Placement& one : placements) {
    REQUIRE(one.threads == cores_in(one.cpus));
    REQUIRE((one.threads >= std::max(1, cores / tasks) && one.threads <= (cores + tasks - 1) / tasks));
    REQUIRE_FALSE(one.numa.empty());
    for (const int numa : one.numa) {
      REQUIRE(std::ranges::any_of(
          machine.cores, [&](auto& core) { return core.numa == numa && intersects(core.cpus, one.cpus); }));
    }
    if (!one.gpu || tasks > cores || machine.gpus[*one.gpu].localities.empty()) continue;
    // If a rank gets cores far from its GPU, no core near that GPU may go to a rank whose GPU is elsewhere.
    // The exception is the one core by which shares may differ.
    const CpuSet near = machine.gpus[*one.gpu].localities[0] & granted;
    if ((one.cpus & ~near).none() || cores_in(one.cpus & near) >= cores / tasks) continue;
    for (const Placement& other : placements) {
      REQUIRE((!intersects(other.cpus, near) || !other.gpu ||
               intersects(machine.gpus[*other.gpu].localities[0], near) ||
               !intersects(machine.gpus[*other.gpu].localities[0], granted)));
    }
  }
}

// Returns the string or list that follows `"key": ` in the JSON of expected answers, without white space.
std::string value_after(const std::string& text, size_t from, const std::string& key) {
  const size_t start = text.find("\"" + key + "\": ", from) + key.size() + 5;
  return join(split(text.substr(start, text.find_first_of("\"]", start) - start), " \n"), "");
}

}  // namespace

TEST_CASE("ranks get the cores next to their GPU, whatever the bus order") {
  const Machine machine = synthetic_machine("pack:2 numa:2 core:2 pu:2", 1);
  const auto placements = place(machine, machine.allowed, first_gpus(4), 4);
  CHECK(layout(placements) == "12-15 8-11 4-7 0-3");
  CHECK(placements[0].numa == std::vector{3});
  CHECK(placements[0].nics == Words{"mlx5_3"});
  CHECK(placements[0].threads == 2);
  CHECK(layout(place(machine, cpus("0-3,8-11"), {3, 1}, 2)) == "0-3 8-11");
}

TEST_CASE("the binding modes differ in how they use cores that are far from the GPUs") {
  const Machine machine = synthetic_machine("pack:2 numa:1 core:4 pu:1", 2);
  const auto placed = [&](Binding binding) {
    return layout(place(machine, machine.allowed, {2, 3}, 2, binding));
  };
  CHECK(placed(Binding::kAuto) == "0-1,4-5 2-3,6-7");
  CHECK(placed(Binding::kCore) == "0-1 2-3");
  CHECK(placed(Binding::kNuma) == "0-3 0-3");
  CHECK(placed(Binding::kNone) == "0-7 0-7");
  CHECK(place(machine, machine.allowed, {2, 3}, 2)[0].numa == std::vector{0});
  CHECK(layout(place(machine, machine.allowed, first_gpus(4), 1, Binding::kCore)) == "0-7");
  CHECK(layout(place(machine, machine.allowed, {}, 3)) == "0-2 3-5 6-7");
  CHECK(layout(place(machine, cpus("0,4"), first_gpus(4), 4)) == "4 0 0 4");
}

TEST_CASE("placement holds its invariants on generated machines") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    INFO("seed " << seed);
    RandomInts random(seed);
    const Machine machine = random_machine(random);
    CpuSet granted = machine.cores[random.between(0, static_cast<int>(machine.cores.size()) - 1)].cpus;
    const int density = random.between(1, 4);
    for (const Core& core : machine.cores) {
      if (random.between(1, 4) <= density) granted |= core.cpus;
    }
    auto gpus = first_gpus(machine.gpus.size());
    std::erase_if(gpus, [&](GpuIndex) { return random.between(0, 3) == 0; });
    check_invariants(machine, granted, gpus,
                     random.between(1, gpus.empty() ? 12 : static_cast<int>(gpus.size())));
  }
}

TEST_CASE("every recorded machine gives a sensible map or a clear error") {
  const auto folder = corpus_dir() / "topologies";
  const std::string key = contents(folder / "locality.json");
  int located_gpus = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder)) {
    if (file.path().extension() != ".xml") continue;
    const std::string name = file.path().filename();
    INFO(name);
    if (name.ends_with("nocores.xml") || name.ends_with("does-not-load.xml")) {
      CHECK_THROWS_WITH(read_machine(file.path()), has(name) && has("lstopo"));
      continue;
    }
    const Machine machine = read_machine(file.path());
    for (const int tasks : {1, 3, 200}) check_invariants(machine, machine.allowed, {}, tasks);
    for (size_t tasks = 1; tasks <= machine.gpus.size(); ++tasks) {
      check_invariants(machine, machine.allowed, first_gpus(tasks), static_cast<int>(tasks));
    }
    // GPU memory is a NUMA node too, with a number from 250.
    for (const Core& core : machine.cores) CHECK(core.numa < 250);
    if (name.starts_with("power9-gpumemory")) continue;  // its recording lacks the PCI vendors
    const size_t section = key.find(name + "\"");
    const size_t gpus = key.find("\"gpus\"", section);
    CHECK(std::ssize(machine.gpus) ==
          occurrences(key.substr(gpus, key.find("\"not_gpus\"", gpus) - gpus), "\"attached_to\""));
    for (int gpu = 0; gpu < std::ssize(machine.gpus); ++gpu) {
      const size_t entry = key.find(machine.gpus[gpu].address, gpus);
      const std::string near = value_after(key, entry, "cpuset");
      if (near.empty()) continue;
      const Placement alone = place(machine, machine.allowed, {gpu}, 1, Binding::kCore)[0];
      CHECK(cpu_list(alone.cpus) == near);
      CHECK(value_after(key, entry, "numa_nodes").starts_with(join(alone.numa, ",")));
      const size_t nics = key.find("nearest_fabric_nics", entry);
      for (const auto& nic : alone.nics)
        CHECK_THAT(key.substr(nics, key.find("nearest_any_nics", nics) - nics), has(nic));
      ++located_gpus;
    }
  }
  CHECK(located_gpus > 0);
}

TEST_CASE("Slurm's core numbers are translated to the kernel's, within the task's limits") {
  Machine machine{.allowed = cpus("0-7"), .is_this_host = true};
  for (const char* core : {"0,4", "1,5", "2,6", "3,7"}) machine.cores.push_back({cpus(core)});
  const auto granted = [&](const std::vector<int>& cores, const char* inherited, const char* cgroup,
                           const char* masks) {
    return cpu_list(
        granted_cpus(machine, cores, {machine.allowed, cpus(inherited), cpus(cgroup), cpus(masks)}));
  };
  CHECK(granted({1, 2}, "0-7", "0-7", "") == "1-2,5-6");   // task/none
  CHECK(granted({1, 2}, "1", "0-7", "1-2") == "1-2,5-6");  // task/affinity, one thread a task
  CHECK(granted({1, 2, 3}, "1-3", "1-3", "") == "1-3");  // task/cgroup, with core 0 and the siblings withheld
  CHECK(granted({0}, "2-3,6-7", "0-7", "") == "2,6");    // slurmd confined to a share
  CHECK(granted({2, 3}, "1", "0-7", "1,5") == "1,5");    // slurm.conf counts threads as cores
  CHECK(granted({0, 4, 8, 12}, "0-7", "0-7", "") == "0-7");  // slurm.conf claims more than there is
  CHECK(granted({}, "3", "0-7", "2-3") == "2-3");            // strainctl exec
}

TEST_CASE("strainctl map prints text or JSON, and refuses invalid options") {
  const ScratchDir files;
  const Command map{strainctl_path(), "map", "--topology",
                    write_topology(files, "pack:2 numa:1 core:2 pu:2", 1)};
  CHECK(run_ok(map + words("--tasks 2 --json")).out == R"([
  {"local_rank": 0, "gpu": "0000:e0:00.0", "cpus": "4-7", "numa": [1], "nics": ["mlx5_1"]},
  {"local_rank": 1, "gpu": "0000:f0:00.0", "cpus": "0-3", "numa": [0], "nics": ["mlx5_0"]}
]
)");
  CHECK(run_ok(map + words("--tasks=1 --gpus 1 --cpus 2-5 --bind core")).out ==
        "local_rank=0 gpu=0000:f0:00.0 cpus=2-3 numa=0 nic=mlx5_0\n");
  CHECK_THAT(run_ok(map + words("--tasks 9 --gpus none --json")).out,
             has(R"({"local_rank": 8, "gpu": null)"));

  const std::vector<std::pair<std::string, std::string>> refusals{
      {"", "needs --tasks"},
      {"--tasks 0", "from 1 to"},
      {"--tasks 3", "3 tasks but 2 GPUs"},
      {"--tasks 1 --gpus 2", "has 2 GPUs"},
      {"--tasks 2 --gpus 1,1", "different indexes"},
      {"--tasks 1 --cpus 9-99", "offers 0-7"},
      {"--tasks 1 --cpus 3-1", "must be a list"},
      {"--tasks 1 --jsno", "unknown option '--jsno'"},
      {"--tasks", "needs a value"},
      {"--tasks 1 --topology /absent.xml", "'/absent.xml': No such file"},
      {"--tasks 1 --topology " + files.write("empty.xml", ""), "not XML"}};
  for (const auto& [options, message] : refusals) {
    const Outcome outcome = run(map + words(options));
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, has(message));
  }
  const Outcome lost = run(Command{"sh", "-c", R"("$@" --tasks 1 >/dev/full)", "sh"} + map);
  CHECK(lost.status == 1);
  CHECK_THAT(lost.err, has("cannot write to standard output"));
}
