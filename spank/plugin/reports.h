// Nodes tell srun what went wrong, in datagrams, so that the user hears it once however many nodes there are.
// Nothing depends on their arrival: behind a firewall each node speaks, and ends the step, for itself.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "spank/descriptor.h"
#include "spank/handoff.h"

namespace strain::spank {

// Any other topic is a warning's.
inline constexpr const char* kRefusalTopic = "refusal";
inline constexpr const char* kFailureTopic = "failure";

// From a task, with the task token: it has told the user why it fails, and ends the step itself.
inline constexpr const char* kExplainedTopic = "explained";

// Nothing unless srun confirms it within a second. Otherwise how long srun must not hear of a task's exit, a
// few seconds at most. `host` is a numeric address.
std::optional<std::chrono::milliseconds> send_report(const std::string& host, const ReportAddress& to,
                                                     const std::string& topic, const std::string& text);

// Prints, from a thread of srun, the first report of each topic and only the first refusal or failure.
class ReportListener {
 public:
  // If the step outlives that refusal or failure, `signal_step` gets SIGTERM, and `grace_seconds` later
  // SIGKILL. With `kills_on_bad_exit`, srun's own -K is on.
  ReportListener(int grace_seconds, bool kills_on_bad_exit, std::function<void(int)> signal_step);
  ~ReportListener();
  ReportListener(const ReportListener&) = delete;
  ReportListener& operator=(const ReportListener&) = delete;

  const ReportAddress& address() const { return address_; }

 private:
  void listen();
  // Returns false if no datagram is waiting.
  bool receive();
  void note_failure(const std::string& text);
  std::chrono::milliseconds time_to_hold() const;
  void start_timer(int seconds) const;

  int grace_seconds_;
  bool kills_on_bad_exit_;
  std::optional<std::chrono::steady_clock::time_point> explained_at_;
  std::optional<std::chrono::steady_clock::time_point> failed_at_;
  std::function<void(int)> signal_step_;
  ReportAddress address_;
  Descriptor socket_;
  Descriptor stop_;   // an eventfd
  Descriptor timer_;  // a timerfd
  std::set<std::string> topics_heard_;
  std::thread thread_;
};

}  // namespace strain::spank
