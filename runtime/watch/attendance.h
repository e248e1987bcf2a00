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
class Lane {
 public:
  struct Wait {
    const Operation* operation = nullptr;  // null if the rank waits for nothing
    int64_t number = 0;
    int64_t moves = 0;

    bool operator==(const Wait&) const = default;
  };

  // Returns the operation's number.
  int64_t join() { return ++joined_; }
  int64_t joined() const { return joined_; }

  // The oldest one that this rank has joined and that has not ended. Its deadline runs until it moves.
  void await(const Operation& operation, int64_t number) {
    number_ = number;
    operation_ = &operation;
  }
  void move() { ++moves_; }
  void rest() { operation_ = nullptr; }

  Wait wait() const { return {operation_, number_, moves_}; }

 private:
  std::atomic<int64_t> joined_ = 0;
  std::atomic<const Operation*> operation_ = nullptr;
  std::atomic<int64_t> number_ = 0;
  std::atomic<int64_t> moves_ = 0;
};

// Joins the lane's next operation, and waits in it for the life of the object.
class Waiting {
 public:
  Waiting(Lane& lane, const Operation& operation) : lane_(lane) { lane.await(operation, lane.join()); }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting() { lane_.rest(); }

 private:
  Lane& lane_;
};

enum LaneName { kExchanges, kCollectives, kLaneCount };

// A rank's answer to a roll call.
struct Standing {
  std::array<int64_t, kLaneCount> joined{};
  // Since it last did work that may take any time: zero while it does.
  std::chrono::milliseconds since_busy = std::chrono::milliseconds::max();
  std::string waits_in;  // an operation's name, or ""

  std::string encoded() const;
  static std::optional<Standing> decode(const std::string& text);
};

// Any thread may use it.
class Attendance {
 public:
  Lane& lane(LaneName name) { return lanes_[name]; }
  Standing standing() const;

 private:
  friend class Busy;
  using Clock = std::chrono::steady_clock;

  std::array<Lane, kLaneCount> lanes_;
  std::atomic<int> busy_ = 0;
  std::atomic<Clock::time_point> last_busy_ = Clock::time_point::min();
};

// While one exists, this rank does work that may take any time, and no rank's deadline runs.
class Busy {
 public:
  explicit Busy(Attendance& attendance) : attendance_(attendance) { ++attendance_.busy_; }
  Busy(const Busy&) = delete;
  Busy& operator=(const Busy&) = delete;
  ~Busy() {
    attendance_.last_busy_ = Attendance::Clock::now();
    --attendance_.busy_;
  }

 private:
  Attendance& attendance_;
};

}  // namespace strain
