// If a peer dies, a collective stays on the GPU for ever, and the training thread waits behind it. The
// monitor tells the watchdog which collective that is, and asks NCCL for its errors. While no collective is
// pending, it checks that the GPU still finishes work, since no other timeout would run if all GPUs hung.
//
// Any call into CUDA or NCCL can block when a GPU hangs. So an operation's timeout starts before its first
// such call, and stops only after a call has returned and shown that the operation is done.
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

// Returns "NCCL could not <action>: <cause>."
std::string describe_nccl(ncclResult_t status, std::string_view action);

// Throws unless `status` is success. If a peer's failure may have caused the error, it ends the job through
// the watchdog instead, so that the peer's own message wins.
void check_nccl(Watchdog& watchdog, ncclResult_t status, std::string_view action);

// Only the training thread may call its methods.
class NcclMonitor {
 public:
  NcclMonitor(Watchdog& watchdog, int cuda_ordinal);
  ~NcclMonitor();

  // Polls `comm` for errors from now on. It must stay valid until stop().
  void follow(ncclComm_t comm);

  // Starts the timeout of an operation that every rank issues in this order. Call it before issuing the
  // operation, because NCCL connects peers on first use, and so the issuing call can block too.
  void issuing(const Operation& operation);

  // Supplies the event that marks the end of the latest operation.
  void issued(Event done);

  // Waits until the monitor makes no more calls into NCCL. The timeout of the latest operation then runs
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

  Watchdog& watchdog_;
  OperationCounter& counter_;
  std::unique_ptr<Stream> compute_;
  Event probe_;       // the latest event that the monitor has recorded on compute_
  std::mutex mutex_;  // guards the next two fields; never held during a call into CUDA or NCCL
  std::deque<Pending> pending_;
  std::vector<ncclComm_t> comms_;
  std::jthread thread_;
};

}  // namespace strain
