// Tracks which operations a rank has joined and which one it is waiting in. The watchdog times that wait, and
// other ranks ask for this status when they have waited too long.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace strain {

// Describes an operation that all ranks must join. Counters keep pointers to these, so each must be a
// constant with static storage.
struct Operation {
  const char* name;         // such as "all-reduce"
  const char* advice = "";  // printed if every rank has joined and it still does not finish
  bool connects = false;    // whether it sets up or closes connections, which has a longer timeout
};

// Counts operations that every rank joins in the same order, so that a number means the same operation on all
// ranks. Numbers start at 1. Each operation costs a few atomic stores.
class OperationCounter {
 public:
  struct Wait {
    const Operation* operation = nullptr;  // null if the rank is not waiting
    int64_t number = 0;
    int64_t progress = 0;

    bool operator==(const Wait&) const = default;
  };

  // Counts one more operation as joined, and returns its number.
  int64_t join() { return ++joined_; }
  int64_t joined() const { return joined_; }

  // Names the oldest operation that this rank has joined and that has not finished, and starts its timeout.
  void start_waiting(const Operation& operation, int64_t number) {
    number_ = number;
    operation_ = &operation;
  }
  // Restarts the timeout of the current wait.
  void note_progress() { ++progress_; }
  void stop_waiting() { operation_ = nullptr; }

  Wait wait() const { return {operation_, number_, progress_}; }

 private:
  std::atomic<int64_t> joined_ = 0;
  std::atomic<const Operation*> operation_ = nullptr;
  std::atomic<int64_t> number_ = 0;
  std::atomic<int64_t> progress_ = 0;
};

// Joins the counter's next operation, and marks the rank as waiting in it for the life of this object.
class ScopedWait {
 public:
  ScopedWait(OperationCounter& counter, const Operation& operation) : counter_(counter) {
    counter.start_waiting(operation, counter.join());
  }
  ScopedWait(const ScopedWait&) = delete;
  ScopedWait& operator=(const ScopedWait&) = delete;
  ~ScopedWait() { counter_.stop_waiting(); }

 private:
  OperationCounter& counter_;
};

// Job's exchanges and the communicator's collectives can run at the same time, so they are counted apart.
enum OperationKind { kExchanges, kCollectives, kOperationKinds };

// A rank sends this in reply to a status query.
struct RankStatus {
  std::array<int64_t, kOperationKinds> joined{};
  // This is the time since the rank last held a Busy. It is zero while the rank holds one.
  std::chrono::milliseconds since_busy = std::chrono::milliseconds::max();
  std::string waits_in;  // the name of the operation that it waits in, or ""

  std::string encoded() const;
  static std::optional<RankStatus> decode(const std::string& text);
};

// Any thread may use a ProgressTracker.
class ProgressTracker {
 public:
  OperationCounter& counter(OperationKind kind) { return counters_[kind]; }
  RankStatus status() const;

 private:
  friend class Busy;
  using Clock = std::chrono::steady_clock;

  std::array<OperationCounter, kOperationKinds> counters_;
  std::atomic<int> busy_ = 0;
  std::atomic<Clock::time_point> last_busy_ = Clock::time_point::min();
};

// Marks work that may take any time, such as loading or saving. While any rank holds a Busy, no rank's wait
// times out.
class Busy {
 public:
  explicit Busy(ProgressTracker& tracker) : tracker_(tracker) { ++tracker_.busy_; }
  Busy(const Busy&) = delete;
  Busy& operator=(const Busy&) = delete;
  ~Busy() {
    tracker_.last_busy_ = ProgressTracker::Clock::now();
    --tracker_.busy_;
  }

 private:
  ProgressTracker& tracker_;
};

}  // namespace strain
