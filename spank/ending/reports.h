// The TCP protocol between a step's nodes and its StepMonitor. Each message is a line that starts with one of
// the words below. The first line on a connection must have a token before that word, or the connection is
// dropped.
#pragma once

#include <string>

#include "spank/step/secrets.h"

namespace strain::spank::report {

// A NodeMonitor sends these on a connection that stays open. Each is answered with kAcknowledged.
inline constexpr const char* kJoin = "join";      // FIRST_RANK TASKS STEP_TASKS NODE
inline constexpr const char* kFailed = "failed";  // WAIT_STATUS TEXT
inline constexpr const char* kSaved = "saved";    // a task has exited with kStoppedStatus
inline constexpr const char* kLeave = "leave";    // all of its tasks have ended
inline constexpr const char* kUsage = "usage";    // LINE, for --deepspeed-report

// With --deepspeed-watch, a Watcher and the HangJudge exchange lines that start with kWatch and then one of
// the words below it.
inline constexpr const char* kWatch = "watch";
inline constexpr const char* kWaiting = "waiting";       // its tasks have all waited for the whole limit
inline constexpr const char* kWorking = "working";       // they have not
inline constexpr const char* kWatchProblem = "problem";  // TEXT, which says why it cannot read stacks
inline constexpr const char* kSendStacks = "stacks";     // ROUND; this is the only one that the judge sends
inline constexpr const char* kStacksBegin = "begin";
inline constexpr const char* kStacksPart = "part";     // LINE, from NodeStacks::encode()
inline constexpr const char* kStacksEnd = "complete";  // ROUND

// A NodeMonitor sends these, and the StepMonitor forwards them to all the others.
inline constexpr const char* kSignal = "signal";      // NUMBER, which Slurm has sent to the step
inline constexpr const char* kStopping = "stopping";  // a task has exited because of such a signal

// The StepMonitor sends these.
inline constexpr const char* kAcknowledged = "heard";
inline constexpr const char* kConnected = "linked";  // "all" or "some": which nodes it can reach
inline constexpr const char* kEnd = "end";           // the step has failed
inline constexpr const char* kHung = "hung";         // end it even if it is meant to outlive a failure

// Each of these is sent on a separate, short-lived connection.
inline constexpr const char* kWarning = "warning";  // TOPIC:TEXT
inline constexpr const char* kRefusal = "refusal";  // TEXT
inline constexpr const char* kLost = "lost";        // as kFailed, from a node whose NodeMonitor is dead
inline constexpr const char* kExplained =
    // "explained TEXT" carries an error that the trainer has already printed. It is the only message that
    // uses the task token.
    "explained";

// The address on which the StepMonitor listens, and the secrets that it requires.
struct Address {
  std::string host;
  int port = 0;  // 0 if the step has no StepMonitor
  Secrets secrets;

  // Returns the value of STRAIN_REPORTS.
  std::string for_tasks() const;
};

// Sends a message on its own connection. Returns whether it was acknowledged within two seconds.
bool send(const Address& to, const char* kind, const std::string& text);

}  // namespace strain::spank::report
