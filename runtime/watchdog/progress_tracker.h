// What a rank is doing, as far as the other ranks need to know when they have waited too long for it.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace strain {

// Something that all ranks must join. Lanes point to these, so they are constants.
struct Operation {
  const char* name;         // "all-reduce"
  const char* advice = "";  // for when all have joined it, and still it does not end
  bool connects = false;    // it takes a while even when all are there
};

// Operations that every rank joins in the same order, numbered from 1. Using one costs a few atomic stores.
class OperationCounter {
 public:
  struct Wait {
    const Operation* operation = nullptr;  // null if the rank waits for nothing
    int64_t number = 0;
    int64_t progress = 0;

    bool operator==(const Wait&) const = default;
  };

  // Returns the operation's number.
  int64_t join() { return ++joined_; }
  int64_t joined() const { return joined_; }

  // The oldest one that this rank has joined and that has not ended. Its deadline runs until it progress.
  void start_waiting(const Operation& operation, int64_t number) {
    number_ = number;
    operation_ = &operation;
  }
  void note_progress() { ++progress_; }
  void stop_waiting() { operation_ = nullptr; }

  Wait wait() const { return {operation_, number_, progress_}; }

 private:
  std::atomic<int64_t> joined_ = 0;
  std::atomic<const Operation*> operation_ = nullptr;
  std::atomic<int64_t> number_ = 0;
  std::atomic<int64_t> progress_ = 0;
};

// Joins the lane's next operation, and waits in it for the life of the object.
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

enum OperationKind { kExchanges, kCollectives, kOperationKinds };

// A rank's answer to a roll call.
struct RankStatus {
  std::array<int64_t, kOperationKinds> joined{};
  // Since it last did work that may take any time: zero while it does.
  std::chrono::milliseconds since_busy = std::chrono::milliseconds::max();
  std::string waits_in;  // an operation's name, or ""

  std::string encoded() const;
  static std::optional<RankStatus> decode(const std::string& text);
};

// Any thread may use it.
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

// While one exists, this rank does work that may take any time, and no rank's deadline runs.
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
