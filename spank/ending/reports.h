// What a step's nodes and its StepMonitor say to each other over TCP. Each message is a line that starts with
// one of these words. A connection's first line has a token before that word, or the connection is dropped.
#pragma once

#include <string>

#include "spank/step/secrets.h"

namespace strain::spank::report {

// From a NodeMonitor, which stays connected. Each of these is confirmed with kAcknowledged.
inline constexpr const char* kJoin = "join";      // FIRST_RANK TASKS STEP_TASKS NODE
inline constexpr const char* kFailed = "failed";  // WAIT_STATUS TEXT
inline constexpr const char* kSaved = "saved";    // a task has exited with kStoppedStatus
inline constexpr const char* kLeave = "leave";    // all of its tasks have ended

// From a NodeMonitor, and passed on to all the others.
inline constexpr const char* kSignal = "signal";      // NUMBER, which Slurm has sent to the step
inline constexpr const char* kStopping = "stopping";  // a task has ended in answer to such a signal

// From the StepMonitor.
inline constexpr const char* kAcknowledged = "heard";
inline constexpr const char* kConnected = "linked";  // "all" or "some": which nodes it can reach
inline constexpr const char* kEnd = "end";           // the step has failed

// Each over a connection of its own.
inline constexpr const char* kWarning = "warning";  // TOPIC:TEXT
inline constexpr const char* kRefusal = "refusal";  // TEXT
inline constexpr const char* kLost = "lost";        // as kFailed, from a node whose NodeMonitor is dead
inline constexpr const char* kExplained =
    "explained";  // TEXT, which the trainer has printed; with the task token

// Where the StepMonitor listens.
struct Address {
  std::string host;
  int port = 0;  // 0 if the step has none
  Secrets secrets;

  // The value of STRAIN_REPORTS.
  std::string for_tasks() const;
};

// Sends one of the last kind. Returns whether it was confirmed within two seconds.
bool send(const Address& to, const char* kind, const std::string& text);

}  // namespace strain::spank::report
