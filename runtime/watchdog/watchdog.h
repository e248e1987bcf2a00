// The watchdog notices when a rank dies or hangs, finds out which rank it is, and ends the job with one
// message.
//
// Each rank keeps one idle connection, its link, to the next rank. When a link closes without a goodbye, the
// next rank knows at once of the death. Nothing else is sent until a wait times out or a rank fails. Then one
// rank queries all the others, and an election (election.h) decides which rank prints.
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

class Watchdog : public ProgressTracker {
 public:
  // `end_job` asks the launcher to end every rank, and need not return. Throws if it cannot listen on a port.
  Watchdog(const Identity& self, const Timeouts& timeouts, std::function<void()> end_job);
  ~Watchdog();

  // In a job of several ranks, the ranks exchange their endpoint()s and pass them all to link(), which
  // connects to the next rank. They then tell start() whether every link() got an answer. If not, timeouts
  // still apply, but their messages name no rank.
  std::string endpoint() const;
  QueryReply link(const std::vector<std::string>& endpoints);
  void start(bool all_linked);

  // Returns "rank 2 on host7: CAUSE", or only the cause in a single-rank job.
  std::string with_rank_and_host(std::string_view cause) const;

  // Prints the message unless another rank wins the election, and ends every rank. Any thread may call it.
  [[noreturn]] void fail(FailureKind kind, std::string message);

  // Enters the election early. A rank calls it before clean-up that may make the other ranks fail too, and
  // calls fail() afterwards.
  void expect_failure() { election_.claim(FailureKind::kPrimary, ""); }

  // Returns the counter that shows whether this rank's GPU still finishes work. No other rank takes part in
  // it.
  OperationCounter& gpu() { return gpu_; }

  // Stops reporting deaths. It is called once all ranks have agreed to exit.
  void expect_exits() { exits_expected_ = true; }

 private:
  // Describes a rank that said goodbye and exited. That is an error only if this rank then waits for it.
  struct ExitedRank {
    std::string name;
    RankStatus status;
  };

  struct Timer {
    OperationCounter::Wait wait;
    std::chrono::milliseconds waited{};      // since the last progress, or since any rank was busy
    std::chrono::milliseconds connecting{};  // the time spent connecting after all ranks had joined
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
  Timeouts timeouts_;
  std::function<void()> end_job_;
  Election election_;
  OperationCounter gpu_;
  std::atomic<bool> all_linked_ = false;
  std::atomic<bool> exits_expected_ = false;
  std::atomic<bool> failing_ = false;
  std::atomic<bool> polled_by_other_ = false;

  mutable std::mutex mutex_;         // guards the next three fields
  std::vector<Endpoint> endpoints_;  // by rank
  std::vector<bool> silent_;         // by rank: whether it failed to answer the last status query
  std::optional<ExitedRank> exited_;

  std::optional<tcp::Connection> link_;
  // fail() blocks, and the server's thread must go on answering, so a death is reported from this thread.
  std::jthread death_reporter_;
  std::optional<QueryServer> server_;
  std::jthread timer_thread_;
};

}  // namespace strain
