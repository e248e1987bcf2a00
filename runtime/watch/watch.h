// Notices that a rank has died or hangs, finds out which, and ends the job with one message.
//
// Each rank holds one idle connection to the next, whose end shows a death at once. Nothing else is sent
// until a wait is overdue or a rank fails; then one rank calls all the others. See docs/failures.md.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "runtime/job.h"
#include "runtime/watch/attendance.h"
#include "runtime/watch/floor.h"
#include "runtime/watch/switchboard.h"
#include "runtime/watch/verdict.h"

namespace strain {

class Watch : public Attendance {
 public:
  // `end_job` has the launcher end every rank. It may never return. Throws if this host allows no listening.
  Watch(const Identity& self, const Patience& patience, std::function<void()> end_job);
  ~Watch();

  // Of several ranks, each exchanges its card(), calls link() with all of them, and tells start() whether
  // that gave an answer everywhere. Where not, deadlines still hold, but name nobody.
  std::string card() const;
  Reply link(const std::vector<std::string>& cards);
  void start(bool all_linked);

  // "rank 2 on host7: CAUSE", or just the cause in a job of one.
  std::string located(std::string_view cause) const;

  // Prints the message unless another rank has a better one, and ends every rank. Any thread may call it.
  [[noreturn]] void fail(Trouble trouble, std::string message);

  // For a rank that will call fail() once it has done what may make the others fail too.
  void expect_failure() { floor_.claim(Trouble::kOwn, ""); }

  // This rank's own GPU, which must keep moving. No other rank joins this lane.
  Lane& gpu() { return gpu_; }

  // All ranks have agreed to exit, so that none's going is news.
  void stand_down() { standing_down_ = true; }

 private:
  // A rank that left in good order, which is too early if this one waits for it.
  struct Leaver {
    std::string name;
    Standing standing;
  };

  struct Timer {
    Lane::Wait wait;
    std::chrono::milliseconds waited{};      // since the last excuse
    std::chrono::milliseconds connecting{};  // with all ranks present
  };

  std::string answer(const tcp::Message& question);
  void note_parting(const std::string& name, const std::optional<std::string>& farewell);
  void keep_time(const std::stop_token& stop);
  void check(LaneName name, Timer& timer);
  void check_gpu(Timer& timer);
  std::vector<Presence> inquire(std::chrono::milliseconds patience);
  void wait_for_the_floor(Trouble trouble);
  std::vector<Card> reachable() const;

  Identity self_;
  Patience patience_;
  std::function<void()> end_job_;
  Floor floor_;
  Lane gpu_;
  std::atomic<bool> all_linked_ = false;
  std::atomic<bool> standing_down_ = false;
  std::atomic<bool> failing_ = false;
  std::atomic<bool> heard_inquiry_ = false;

  mutable std::mutex mutex_;  // guards the next three
  std::vector<Card> cards_;   // by rank
  std::vector<bool> silent_;  // at the last inquiry
  std::optional<Leaver> leaver_;

  std::optional<tcp::Connection> link_;
  std::jthread mourner_;
  std::optional<Switchboard> switchboard_;
  std::jthread timekeeper_;
};

}  // namespace strain
