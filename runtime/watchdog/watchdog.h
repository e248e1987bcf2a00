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
#include "runtime/watchdog/diagnosis.h"
#include "runtime/watchdog/election.h"
#include "runtime/watchdog/progress_tracker.h"
#include "runtime/watchdog/query_server.h"

namespace strain {

class Watch : public ProgressTracker {
 public:
  // `end_job` has the launcher end every rank. It may never return. Throws if this host allows no listening.
  Watch(const Identity& self, const Patience& timeouts, std::function<void()> end_job);
  ~Watch();

  // Of several ranks, each exchanges its card(), calls link() with all of them, and tells start() whether
  // that gave an answer everywhere. Where not, deadlines still hold, but name nobody.
  std::string endpoint() const;
  QueryReply link(const std::vector<std::string>& endpoints);
  void start(bool all_linked);

  // "rank 2 on host7: CAUSE", or just the cause in a job of one.
  std::string with_rank_and_host(std::string_view cause) const;

  // Prints the message unless another rank has a better one, and ends every rank. Any thread may call it.
  [[noreturn]] void fail(FailureKind kind, std::string message);

  // For a rank that will call fail() once it has done what may make the others fail too.
  void expect_failure() { election_.claim(FailureKind::kPrimary, ""); }

  // This rank's own GPU, which must keep moving. No other rank joins this lane.
  OperationCounter& gpu() { return gpu_; }

  // All ranks have agreed to exit, so that none's going is news.
  void expect_exits() { exits_expected_ = true; }

 private:
  // A rank that left in good order, which is too early if this one waits for it.
  struct ExitedRank {
    std::string name;
    RankStatus status;
  };

  struct Timer {
    OperationCounter::Wait wait;
    std::chrono::milliseconds waited{};      // since the last excuse
    std::chrono::milliseconds connecting{};  // with all ranks present
  };

  std::string answer(const tcp::Message& query);
  void on_link_closed(const std::string& name, const std::optional<std::string>& goodbye);
  void run_timers(const std::stop_token& stop);
  void check(OperationKind kind, Timer& timer);
  void check_gpu(Timer& timer);
  std::vector<PolledRank> poll_ranks(std::chrono::milliseconds timeout);
  void hold_election(FailureKind kind);
  std::vector<Endpoint> reachable() const;

  Identity self_;
  Patience timeouts_;
  std::function<void()> end_job_;
  Election election_;
  OperationCounter gpu_;
  std::atomic<bool> all_linked_ = false;
  std::atomic<bool> exits_expected_ = false;
  std::atomic<bool> failing_ = false;
  std::atomic<bool> polled_by_other_ = false;

  mutable std::mutex mutex_;         // guards the next three
  std::vector<Endpoint> endpoints_;  // by rank
  std::vector<bool> silent_;         // at the last inquiry
  std::optional<ExitedRank> exited_;

  std::optional<tcp::Connection> link_;
  std::jthread death_reporter_;
  std::optional<QueryServer> server_;
  std::jthread timer_thread_;
};

}  // namespace strain
