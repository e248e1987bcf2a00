// Receives the reports of all of a step's nodes. It runs as a thread of srun, or of rank 0's `strainctl
// exec`. It prints each message once, however many nodes send it, and tells every NodeMonitor when the step
// has failed.
//
// A missing report never ends the step. Only a task's failure does, or a hang if the step is watched.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <set>
#include <thread>

#include "spank/ending/channel.h"
#include "spank/ending/hang_judge.h"
#include "spank/ending/reports.h"
#include "spank/ending/restart_link.h"
#include "spank/ending/verdict.h"

namespace strain::spank {

class StepMonitor {
 public:
  // The callbacks run on the monitor's thread.
  struct Setup {
    Secrets secrets;
    bool ends_step = true;
    int watch_seconds = 0;  // see Options
    std::function<void(const std::string&)> print_warning;
    std::function<void(const std::string&)> print_error;
    // Turns srun's own -K on or off. It is on whenever a task could fail without this monitor learning of it.
    // The callback is null outside srun.
    std::function<void(bool)> kill_on_bad_exit;
    // Called if a failed step is still running after `kill_seconds`, as happens when a node is unreachable.
    // It may be null.
    std::function<void()> kill_step;
    int kill_seconds = 0;
    // Receives each line of a NodeMonitor's `sample_usage`. It may be null.
    std::function<void(const std::string&)> on_usage;
    // If set, finish() waits for every node to leave, even in a step that has not failed.
    bool outlives_nodes = false;
  };

  struct Summary {
    std::string last_line;  // see Verdict::last_line()
    bool all_joined = false;
    std::set<std::string> joined_nodes;
    Verdict::Outcome outcome = Verdict::kRunning;
    bool hung = false;
    bool all_left = false;
  };

  StepMonitor(Descriptor listener, Setup setup);
  ~StepMonitor() { stop(0); }
  StepMonitor(const StepMonitor&) = delete;
  StepMonitor& operator=(const StepMonitor&) = delete;

  // If the step has failed, this first waits up to `linger_seconds` for every node to leave.
  Summary finish(int linger_seconds = 0);

 private:
  struct Peer {
    Channel channel;
    bool joined = false;
    bool left = false;
    int first_rank = 0;
  };

  // A task that died together with its NodeMonitor.
  struct LostTask {
    int wait_status = 0;
    std::string text;
  };

  void stop(int linger_seconds);
  void serve();
  bool keeps_serving(Clock::time_point stop_at) const;
  bool waits_for_nodes() const;
  void poll_peers(DueTime deadline);
  // These three return false if the connection must be dropped.
  bool read_lines(Peer& peer);
  bool handle_first_line(Peer& peer, std::string line);
  bool handle_join(Peer& peer, std::string line);
  void handle_report(Peer& peer, std::string line);
  void pass_on_signal(int signal);
  void note_failure(int wait_status, const std::string& text);
  void decide_suspected_failures();
  void blame(const std::string& node, const std::string& cause);
  void handle_watch_report(const Peer& peer, std::string line);
  void judge_hang();
  void warn_once(const std::string& topic, const std::string& text);
  void tell_nodes(const std::string& line);
  void publish();
  bool all_joined() const;
  bool any_node_running() const;

  Setup setup_;
  Descriptor listener_;
  Descriptor stop_;        // an eventfd; stop() writes the seconds to linger, plus one
  std::list<Peer> peers_;  // oldest first

  std::set<int> joined_ranks_;  // the first rank of each NodeMonitor
  int joined_tasks_ = 0;
  int step_tasks_ = 0;
  std::set<std::string> joined_nodes_;
  Clock::time_point first_joined_at_;
  bool connection_lost_ = false;

  RestartLink restart_link_ = RestartLink::of_step();
  Verdict verdict_;
  std::optional<HangJudge> hang_judge_;  // set while the step is watched
  bool hung_ = false;
  bool tasks_may_be_saving_ = false;
  std::map<int, Clock::time_point> signalled_at_;
  std::set<std::string> warning_topics_;
  std::optional<LostTask> lost_task_;
  bool terminated_at_start_ = false;
  bool launch_failed_ = false;
  DueTime decide_at_;  // when to judge lost_task_ and terminated_at_start_
  DueTime kill_at_;
  Words published_;

  std::thread thread_;
};

}  // namespace strain::spank
