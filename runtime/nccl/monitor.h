// A collective whose peer has gone stays on the GPU for ever, and the training thread waits behind it. The
// monitor tells the job's watch which collective that is, and asks NCCL for its errors. While no collective
// is pending, it checks that the GPU still finishes work, since no other deadline would run if all GPUs hung.
//
// Any call into CUDA or NCCL can block when a GPU hangs. So a deadline starts before the first such call for
// an operation, and it takes a call that returns to end it.
#pragma once

#include <nccl.h>

#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "runtime/stream.h"
#include "runtime/watchdog/watchdog.h"

namespace strain {

// "NCCL could not <action>: <cause>."
std::string describe_nccl(ncclResult_t status, std::string_view action);

// Throws unless `status` is success. An error that a peer's failure may have caused ends the job through
// `watch` instead, so that the peer's own message comes first.
void check_nccl(Watch& watchdog, ncclResult_t status, std::string_view action);

// Only the training thread calls it.
class NcclMonitor {
 public:
  NcclMonitor(Watch& watchdog, int cuda_ordinal);
  ~NcclMonitor();

  // Asks `comm` for its errors from now on. It must stay valid until stop().
  void follow(ncclComm_t comm);

  // Starts the deadline of an operation that every rank issues in this order. NCCL connects peers when a
  // collective first needs them, so the call that issues one can wait too.
  void issuing(const Operation& operation);

  // The latest operation ends when `done` has passed.
  void issued(Event done);

  // Waits until the monitor makes no more calls into NCCL. The deadline of the latest operation then runs
  // until the monitor is destroyed.
  void stop();

 private:
  struct Pending {
    const Operation* operation;
    int64_t number;
    std::optional<Event> done;
  };

  void poll(const std::stop_token& stop);
  bool idle();
  void probe_gpu();
  void retire_finished();
  void check_for_errors();
  std::optional<Event> oldest_event();
  void await_oldest();

  Watch& watchdog_;
  OperationCounter& counter_;
  std::unique_ptr<Stream> compute_;
  Event probe_;       // the latest one that the monitor has recorded on compute_
  std::mutex mutex_;  // guards the next two, and is never held during a call into CUDA or NCCL
  std::deque<Pending> pending_;
  std::vector<ncclComm_t> comms_;
  std::jthread thread_;
};

}  // namespace strain
