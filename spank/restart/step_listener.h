// Accepts the connections of one step's monitors, and notices when a node stops answering on them.
#pragma once

#include <list>
#include <map>
#include <set>
#include <string>

#include "spank/ending/channel.h"
#include "spank/restart/step_reports.h"

namespace strain::spank {

// Where a node has several connections, it is in the last of their states.
enum class LinkState {
  kAbsent,  // the node has never connected
  kLeft,    // its tasks have ended
  kBroken,  // a connection was closed while its tasks were running
  kOpen,
  kSilent,  // the node's kernel has not answered for kSilenceSeconds
};

// The kernel sends and answers the keep-alive packets, so a busy or suspended job is never silent.
inline constexpr int kSilenceSeconds = 4;

class StepListener {
 public:
  // Throws Refusal if no port in the range is free.
  explicit StepListener(const PortRange& ports);

  // Returns the value for kRestartAddressVariable.
  std::string address() const { return std::to_string(listener_.port) + " " + token_; }

  // Reads reports until one arrives, `other` is ready, or the time has passed.
  void wait(pollfd other, std::chrono::milliseconds timeout);

  const StepReports& reports() const { return reports_; }

  // A node that is not in the result is kAbsent.
  std::map<std::string, LinkState> link_states() const;

  // Returns whether one of the node's monitors has died.
  bool is_broken(const std::string& node) const { return broken_.contains(node); }

  // Tells every node to kill its tasks.
  void end_tasks();

 private:
  struct Link {
    Channel channel;
    bool greeted = false;
    std::string node;
    bool left = false;
  };

  // Returns false if the connection must be dropped.
  bool read_lines(Link& link);
  void accept_links();

  Listener listener_;
  std::string token_;
  std::list<Link> links_;  // oldest first
  size_t greeted_count_ = 0;
  std::set<std::string> broken_;
  StepReports reports_;
};

}  // namespace strain::spank
