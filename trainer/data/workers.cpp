#include "trainer/data/workers.h"

#include <sched.h>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace strain {
namespace {

constexpr size_t kMaskBytes = 1024;  // for 8192 cores

// The kernel limits the mask to the cgroup's cores. If none remain, the thread's affinity stays as it is.
void move_to(const std::string& cores) {
  sched_setaffinity(0, cores.size(), reinterpret_cast<const cpu_set_t*>(cores.data()));
}

class Pipeline {
 public:
  Pipeline(const std::function<Workers::Piece()>& next, int64_t max_held)
      : next_(next), max_held_(max_held) {}

  void work() {
    for (std::unique_lock source(source_mutex_); wait_for_room(); source.lock()) {
      const int64_t ticket = issued_++;
      Workers::Finish finish = [] { return false; };
      try {
        const Workers::Piece piece = next_();
        is_drained_ = !piece;
        source.unlock();
        if (piece) finish = piece();
      } catch (...) {
        finish = [failure = std::current_exception()]() -> bool { std::rethrow_exception(failure); };
        if (source.owns_lock()) {
          is_drained_ = true;
          source.unlock();
        }
      }
      submit(ticket, std::move(finish));
    }
  }

  std::exception_ptr failure() const { return failure_; }

 private:
  bool wait_for_room() {
    if (is_drained_) return false;
    std::unique_lock lock(mutex_);
    progress_.wait(lock, [&] { return has_ended_ || issued_ - finished_ < max_held_; });
    return !has_ended_;
  }

  // The thread that submits the oldest piece finishes it, along with any later ones that are ready.
  void submit(int64_t ticket, Workers::Finish finish) {
    std::unique_lock lock(mutex_);
    waiting_.emplace(ticket, std::move(finish));
    while (!has_ended_ && waiting_.contains(finished_)) {
      const auto oldest = waiting_.extract(finished_);
      lock.unlock();
      bool goes_on = false;
      try {
        goes_on = oldest.mapped()();
      } catch (...) {
        failure_ = std::current_exception();
      }
      lock.lock();
      ++finished_;
      has_ended_ = !goes_on;
      progress_.notify_one();
    }
  }

  const std::function<Workers::Piece()>& next_;
  const int64_t max_held_;

  std::mutex source_mutex_;
  int64_t issued_ = 0;
  bool is_drained_ = false;

  std::mutex mutex_;
  std::condition_variable progress_;
  std::map<int64_t, Workers::Finish> waiting_;
  int64_t finished_ = 0;
  bool has_ended_ = false;
  std::exception_ptr failure_;
};

}  // namespace

std::string own_cores() {
  std::string mask(kMaskBytes, '\0');
  sched_getaffinity(0, mask.size(), reinterpret_cast<cpu_set_t*>(mask.data()));
  return mask.erase(mask.find_last_not_of('\0') + 1);
}

Workers::Workers(std::span<const std::string> borrowed, std::optional<int64_t> threads)
    : cores_(own_cores()) {
  cores_.resize(kMaskBytes);
  for (const std::string& mask : borrowed) {
    for (size_t i = 0; i < std::min(mask.size(), kMaskBytes); ++i)
      cores_[i] = static_cast<char>(cores_[i] | mask[i]);
  }
  int64_t granted = 0;
  std::thread([&] {
    move_to(cores_);
    for (const unsigned char eight : own_cores()) granted += std::popcount(eight);
  }).join();
  threads_ = std::max<int64_t>(std::min(threads.value_or(granted), granted), 1);
}

void Workers::run(const std::function<Piece()>& next) const {
  Pipeline pipeline(next, 2 * threads_);
  {
    std::vector<std::jthread> threads;
    while (std::ssize(threads) < threads_) {
      threads.emplace_back([&] {
        move_to(cores_);
        pipeline.work();
      });
    }
  }
  if (pipeline.failure()) std::rethrow_exception(pipeline.failure());
}

}  // namespace strain
