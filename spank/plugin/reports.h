// Nodes tell srun what went wrong, in datagrams, so that the user hears it once however many nodes there are.
// Nothing depends on their arrival: behind a firewall each node speaks, and ends the step, for itself.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "spank/handoff.h"

namespace strain::spank {

// Any other topic is a warning's.
inline constexpr const char* kRefusalTopic = "refusal";
inline constexpr const char* kFailureTopic = "failure";

// Returns whether srun confirmed it within a second. `host` is a numeric address.
bool send_report(const std::string& host, const ReportAddress& to, const std::string& topic,
                 const std::string& text);

// Prints, from a thread of srun, the first report of each topic and only the first refusal or failure.
class ReportListener {
 public:
  // If the step outlives that refusal or failure, `signal_step` gets SIGTERM, and `grace_seconds` later
  // SIGKILL.
  ReportListener(int grace_seconds, std::function<void(int)> signal_step);
  ~ReportListener();
  ReportListener(const ReportListener&) = delete;
  ReportListener& operator=(const ReportListener&) = delete;

  const ReportAddress& address() const { return address_; }

 private:
  void listen();
  // Returns false if no datagram is waiting.
  bool receive();
  void start_timer(int seconds) const;

  int grace_seconds_;
  std::function<void(int)> signal_step_;
  ReportAddress address_;
  int socket_ = -1;
  int stop_ = -1;   // an eventfd
  int timer_ = -1;  // a timerfd
  std::set<std::string> topics_heard_;
  std::thread thread_;
};

}  // namespace strain::spank
