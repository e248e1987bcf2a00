// A rank that runs one test scenario. Usage: rank_probe SCENARIO [RANK [SECONDS]]
//
// RANK is the rank that misbehaves; without it, all do. SECONDS is the deadline.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <thread>

#include "runtime/communicator.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/watchdog/watchdog.h"
#include "tests/distributed/rank_main.h"

namespace strain::test {
namespace {

using namespace std::chrono_literals;

// Rank 0 prints everyone's line, since launchers interleave output.
void print_all(Job& job, const std::string& line) {
  for (const auto& theirs : job.exchange(line)) {
    if (job.self().rank == 0) fmt::print("{}\n", theirs);
  }
}

std::unique_ptr<Device> own_device(Job& job) {
  const DeviceChoice choice = choose_device(job, /*use_cpu=*/false);
  std::unique_ptr<Device> device;
  job.together([&] { device = open_device(choice); });
  return device;
}

void identity(Job& job, bool) {
  const Identity& self = job.self();
  print_all(job, fmt::format("{}/{} local {}/{} on {}", self.rank, self.size, self.local_rank,
                             self.local_size, self.host));
}

void device(Job& job, bool) {
  const auto device = own_device(job);
  const auto communicator = connect(job, *device);
  print_all(job, fmt::format("{} over {}", device->description(), communicator->backend()));
}

// The values range from empty to long, and rank 0's consist of zero bytes.
void exchange_many(Job& job) {
  const auto value = [](int rank, size_t round) {
    return std::string(round * round * round * (rank + 1), static_cast<char>(rank));
  };
  for (size_t round = 0; round < 20; ++round) {
    const auto all = job.exchange(value(job.self().rank, round));
    for (int rank = 0; rank < job.self().size; ++rank) {
      if (all.at(rank) != value(rank, round))
        throw Error("round {} has a wrong value of rank {}.", round, rank);
    }
  }
}

void exchanges(Job& job, bool) {
  exchange_many(job);
  {
    const auto host = open_host_device();
    const auto communicator = connect(job, *host);
    exchange_many(job);
  }
  exchange_many(job);
  print_all(job, "exchanged");
}

void fail(Job& job, bool is_faulty) {
  job.together([&] {
    if (is_faulty) throw Error("the disk is on fire.");
  });
  fmt::print("survived\n");
}

void fail_beside_endless_work(Job& job, bool is_faulty) {
  job.together([&] {
    if (is_faulty) throw Error("the disk is on fire.");
    std::this_thread::sleep_for(1h);
  });
}

void throw_beside_endless_work(Job&, bool is_faulty) {
  if (is_faulty) throw Error("the disk is on fire.");
  std::this_thread::sleep_for(1h);
}

void leave(Job& job, bool is_faulty) {
  if (!is_faulty) print_all(job, "survived");
}

// The work takes longer than the test's deadline, and longer than the test lets Slurm wait for one exchange.
void work_long(Job& job, bool is_faulty) {
  job.together([&] { std::this_thread::sleep_for(is_faulty ? 5s : 0s); });
  print_all(job, "finished");
}

void fail_late_beside_endless_work(Job& job, bool is_faulty) {
  job.together([&] {
    std::this_thread::sleep_for(is_faulty ? 16s : 1h);
    throw Error("the disk is on fire.");
  });
}

void stop_at_work(Job& job, bool is_faulty) {
  job.together([&] {
    if (is_faulty) std::raise(SIGSTOP);
  });
  fmt::print("survived\n");
}

void miss_exchange(Job& job, bool is_faulty) {
  if (is_faulty) std::this_thread::sleep_for(1h);
  print_all(job, "survived");
}

// The faulty rank runs `fault` after one collective, while the others wait in the next. As in training,
// SIGTERM does not end a rank.
void among_collectives(Job& job, bool is_faulty, const std::function<void()>& fault,
                       const std::function<void(Device&)>& ending = {}) {
  std::signal(SIGTERM, [](int) {});
  const auto device = own_device(job);
  const auto pinned = device->allocate_pinned(1);  // freed after the communicator has ended
  double value = 1;
  const auto communicator = connect(job, *device);
  for (int i = 0; i < 2; ++i) {
    if (is_faulty && i == 1) fault();
    // The stand-in for a GPU checks buffers, so it is given none.
    communicator->all_reduce(&value, device->is_gpu() ? 0 : 1, DType::kFp64);
    communicator->stream().record().wait();
  }
  ending ? ending(*device) : print_all(job, "survived");
}

void finish(Job& job, bool) {
  among_collectives(job, false, {}, [](Device&) {});
}

void compute(Job& job, bool) {
  among_collectives(job, false, {}, [](Device& device) { device.compute().record().wait(); });
}

// Leaves a healthy GPU idle for longer than the deadline.
void rest(Job& job, bool) {
  among_collectives(job, false, {}, [](Device&) { std::this_thread::sleep_for(8s); });
}

void throw_at_the_end(Job& job, bool) {
  among_collectives(job, false, {}, [](Device&) { throw Error("the disk is on fire."); });
}

// Connects the GPUs, and then sleeps until it is killed.
void idle(Job& job, bool) {
  const auto gpu = own_device(job);
  const auto communicator = connect(job, *gpu);
  std::this_thread::sleep_for(1h);
}

void throw_midway(Job& job, bool is_faulty) {
  among_collectives(job, is_faulty, [] { throw Error("the disk is on fire."); });
}

void die_midway(Job& job, bool is_faulty) {
  among_collectives(job, is_faulty, [] { std::raise(SIGKILL); });
}

void stall_midway(Job& job, bool is_faulty) {
  among_collectives(job, is_faulty, [] { std::this_thread::sleep_for(1h); });
}

void stop_midway(Job& job, bool is_faulty) {
  among_collectives(job, is_faulty, [] { std::raise(SIGSTOP); });
}

void work_midway(Job& job, bool is_faulty) {
  among_collectives(job, is_faulty, [&] {
    const Busy busy(job.watchdog());
    std::this_thread::sleep_for(5s);
  });
}

// Runs the shell command in $FAULT_SCRIPT.
void script_midway(Job& job, bool is_faulty) {
  among_collectives(job, is_faulty, [] {
    if (std::system("eval \"$FAULT_SCRIPT\"") != 0) throw Error("$FAULT_SCRIPT has failed.");
  });
}

}  // namespace
}  // namespace strain::test

int main(int argc, char** argv) {
  using namespace strain::test;
  const std::map<std::string, void (*)(strain::Job&, bool is_faulty)> scenarios{
      {"identity", identity},
      {"device", device},
      {"idle", idle},
      {"exchanges", exchanges},
      {"fail", fail},
      {"fail-beside-endless-work", fail_beside_endless_work},
      {"fail-late-beside-endless-work", fail_late_beside_endless_work},
      {"throw-beside-endless-work", throw_beside_endless_work},
      {"leave", leave},
      {"work-long", work_long},
      {"stop-at-work", stop_at_work},
      {"miss-exchange", miss_exchange},
      {"compute", compute},
      {"rest", rest},
      {"finish", finish},
      {"throw-at-the-end", throw_at_the_end},
      {"throw-midway", throw_midway},
      {"die-midway", die_midway},
      {"stall-midway", stall_midway},
      {"stop-midway", stop_midway},
      {"work-midway", work_midway},
      {"script-midway", script_midway}};
  if (argc < 2 || !scenarios.contains(argv[1])) return 2;
  auto timeouts = strain::Timeouts::of(std::chrono::seconds(argc > 3 ? std::stoi(argv[3]) : 600));
  // No deadline makes these two timeouts short enough for a test, so variables set them.
  if (const char* ms = std::getenv("HEARTBEAT_MS"))
    timeouts.heartbeat = std::chrono::milliseconds(std::stoi(ms));
  if (const char* ms = std::getenv("CONNECT_MS")) timeouts.connect = std::chrono::milliseconds(std::stoi(ms));
  return rank_main(timeouts, [&](strain::Job& job) {
    scenarios.at(argv[1])(job, argc < 3 || argv[2] == std::to_string(job.self().rank));
  });
}
