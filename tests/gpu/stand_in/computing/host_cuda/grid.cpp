#include "tests/gpu/stand_in/computing/host_cuda/grid.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <numeric>
#include <random>
#include <thread>

#include "tests/gpu/stand_in/entry.h"

namespace stand_in {
namespace {

using boost::context::fiber;

constexpr unsigned kWarp = 32, kMostThreads = 1024;

// This is not a multiple of the page size, so that the tops of the stacks do not map to the same cache sets.
constexpr size_t kStackBytes = (64 << 10) + 320;

// For a grid of fewer threads, a second host thread costs more than it saves.
constexpr size_t kLeastToShare = 1 << 14;

uint3 unflatten(size_t index, uint3 size) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

size_t volume(dim3 size) { return size_t{size.x} * size.y * size.z; }

// Runs one block after another. A warp goes on alone until it needs the others, so a missing barrier shows.
class BlockRunner {
 public:
  void run(const KernelThread& body, bool descending) {
    body_ = &body;
    descending_ = descending;
    size_ = alive_ = unstarted_ = volume(blockDim);
    while (!ready_.empty() || unstarted_ > 0) {
      fiber next;
      if (ready_.empty()) {
        next = fiber(std::allocator_arg, stacks_,
                     [this](fiber&& home) { return start_threads(std::move(home)); });
      } else {
        become(ready_.back());
        ready_.pop_back();
        next = std::move(suspended_[current_]);
      }
      fiber waiting = std::move(next).resume();
      if (waiting) suspended_[current_] = std::move(waiting);
    }
    if (alive_ > 0)
      give_up("some threads of a block wait at a barrier or a shuffle that the others never reach.");
  }

  void meet_block() { meet(at_barrier_, alive_); }

  uint64_t exchange(unsigned mask, uint64_t value, unsigned source) {
    Warp& warp = warps_[current_ / kWarp];
    // A lane can give its next value while slower ones still read this one, but it cannot get further.
    auto& values = warp.values[warp.exchanges % 2];
    values[current_ % kWarp] = value;
    const size_t lanes = std::popcount(mask);
    if (warp.waiting.size() + 1 == lanes) ++warp.exchanges;
    meet(warp.waiting, lanes);
    return values[source];
  }

  unsigned current() const { return current_; }

 private:
  struct Warp {
    std::vector<unsigned> waiting;
    std::array<std::array<uint64_t, kWarp>, 2> values{};
    unsigned exchanges = 0;
  };

  void become(unsigned thread) {
    current_ = thread;
    threadIdx = blockDim.x == size_ ? uint3{thread, 0, 0} : unflatten(thread, blockDim);
  }

  // Threads that never wait share one fiber, and cost no more than a call each.
  fiber start_threads(fiber&& home) {
    home_ = std::move(home);
    while (unstarted_ > 0 && ready_.empty()) {
      --unstarted_;
      become(descending_ ? unstarted_ : size_ - 1 - unstarted_);
      (*body_)();
      if (--alive_ == at_barrier_.size()) release(at_barrier_);
    }
    return std::move(home_);
  }

  void meet(std::vector<unsigned>& waiting, size_t expected) {
    if (waiting.size() + 1 == expected) return release(waiting);
    waiting.push_back(current_);
    home_ = std::move(home_).resume();
  }

  void release(std::vector<unsigned>& waiting) {
    ready_.insert(ready_.end(), waiting.begin(), waiting.end());
    waiting.clear();
  }

  boost::context::pooled_fixedsize_stack stacks_{kStackBytes};
  const KernelThread* body_ = nullptr;
  bool descending_ = false;
  unsigned size_ = 0, alive_ = 0, unstarted_ = 0, current_ = 0;
  fiber home_;  // the fiber that runs the loop in run()
  std::array<fiber, kMostThreads> suspended_;
  std::array<Warp, kMostThreads / kWarp> warps_;
  std::vector<unsigned> at_barrier_, ready_;
};

thread_local BlockRunner* runner = nullptr;

}  // namespace

void run_grid(dim3 grid, dim3 block, const KernelThread& thread, uint64_t seed) {
  std::vector<size_t> order(volume(grid));
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::minstd_rand(seed));
  std::atomic<size_t> taken = 0;
  const auto run_blocks = [&](BlockRunner& own) {
    runner = &own;
    gridDim = grid;
    blockDim = block;
    for (size_t i = 0; (i = taken++) < order.size();) {
      blockIdx = unflatten(order[i], grid);
      own.run(thread, /*descending=*/(seed + i) % 2 == 1);
    }
  };
  auto& runners = the<std::array<BlockRunner, 2>>();
  std::jthread second;
  if (order.size() * volume(block) >= kLeastToShare) second = std::jthread(run_blocks, std::ref(runners[1]));
  run_blocks(runners[0]);
}

void meet_block() { runner->meet_block(); }

uint64_t exchange_in_warp(unsigned mask, uint64_t value, unsigned source) {
  return runner->exchange(mask, value, source);
}

unsigned thread_in_block() { return runner->current(); }

std::vector<HostKernel>& host_kernels() { return the<std::vector<HostKernel>>(); }

}  // namespace stand_in
