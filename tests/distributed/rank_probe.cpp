// A rank that acts out one scenario: rank_probe SCENARIO [RANK], where RANK is the one that misbehaves.
#include <csignal>
#include <cstdio>
#include <map>
#include <thread>

#include "runtime/communicator.h"
#include "runtime/device.h"
#include "runtime/error.h"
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

void identity(Job& job, bool) {
  const Identity& self = job.self();
  print_all(job, fmt::format("{}/{} local {}/{} on {}", self.rank, self.size, self.local_rank,
                             self.local_size, self.host));
}

void device(Job& job, bool) {
  std::unique_ptr<Device> device;
  job.together([&] { device = open_device(job, false); });
  const auto communicator = connect(job, *device);
  print_all(job, fmt::format("{} over {}", device->description(), communicator->backend()));
}

// Values are empty, binary and long by turns.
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

void fail(Job& job, bool chosen) {
  job.together([&] {
    if (chosen) throw Error("the disk is on fire.");
  });
  fmt::print("survived\n");
}

void fail_beside_endless_work(Job& job, bool chosen) {
  job.together([&] {
    if (chosen) throw Error("the disk is on fire.");
    std::this_thread::sleep_for(1h);
  });
}

void throw_beside_endless_work(Job&, bool chosen) {
  if (chosen) throw Error("the disk is on fire.");
  std::this_thread::sleep_for(1h);
}

void leave(Job& job, bool chosen) {
  if (!chosen) print_all(job, "survived");
}

// Longer than any one exchange may take.
void work_long(Job& job, bool chosen) {
  job.together([&] { std::this_thread::sleep_for(chosen ? job.patience().exchange + 1s : 0s); });
  print_all(job, "finished");
}

// The chosen rank meets `mishap` with a collective behind it, while the others wait in the next one.
void among_collectives(Job& job, bool chosen, void (*mishap)()) {
  const auto host = open_host_device();
  double value = 1;
  const auto communicator = connect(job, *host);
  for (int i = 0; i < 2; ++i) {
    communicator->all_reduce(&value, 1, DType::kFp64);
    communicator->stream().record().wait();
    if (chosen) mishap();
  }
  fmt::print("survived\n");
}

// On a GPU, with nothing to do but be ended.
void idle(Job& job, bool) {
  const auto gpu = open_device(job, false);
  const auto communicator = connect(job, *gpu);
  std::this_thread::sleep_for(1h);
}

void throw_midway(Job& job, bool chosen) {
  among_collectives(job, chosen, [] { throw Error("the disk is on fire."); });
}

void die_midway(Job& job, bool chosen) {
  among_collectives(job, chosen, [] { std::raise(SIGKILL); });
}

void stall_midway(Job& job, bool chosen) {
  among_collectives(job, chosen, [] { std::this_thread::sleep_for(1h); });
}

}  // namespace
}  // namespace strain::test

int main(int argc, char** argv) {
  using namespace strain::test;
  struct Scenario {
    void (*act)(strain::Job&, bool chosen);
    strain::Patience patience;
  };
  // Only what runs into a limit gets a short one, so that a busy machine fails no other test.
  const std::map<std::string, Scenario> scenarios{
      {"identity", {identity}},
      {"impatient", {identity, {.exchange = 2s}}},
      {"device", {device}},
      {"idle", {idle}},
      {"exchanges", {exchanges}},
      {"fail", {fail}},
      {"fail-beside-endless-work", {fail_beside_endless_work, {.heartbeat = 200ms}}},
      {"throw-beside-endless-work", {throw_beside_endless_work}},
      {"leave", {leave}},
      {"work-long", {work_long, {.heartbeat = 200ms, .exchange = 4s}}},
      {"throw-midway", {throw_midway}},
      {"die-midway", {die_midway, {.collective = 3s}}},
      {"stall-midway", {stall_midway, {.collective = 3s}}}};
  if (argc < 2 || !scenarios.contains(argv[1])) return 2;
  const Scenario& scenario = scenarios.at(argv[1]);
  return rank_main(scenario.patience, [&](strain::Job& job) {
    scenario.act(job, argc < 3 || argv[2] == std::to_string(job.self().rank));
  });
}
