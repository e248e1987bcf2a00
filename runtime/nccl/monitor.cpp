#include "runtime/nccl/monitor.h"

#include <condition_variable>

#include "runtime/cuda/cuda_stream.h"
#include "runtime/error.h"

namespace strain {
namespace {

constexpr Operation kGpuWork{"the GPU's work",
                             "The GPU or its driver is stuck; see nvidia-smi and dmesg on that node."};

}  // namespace

std::string describe_nccl(ncclResult_t status, std::string_view action) {
  return fmt::format("NCCL could not {}: {}. {}", action, ncclGetErrorString(status),
                     ncclGetLastError(nullptr));
}

void check_nccl(Watchdog& watchdog, ncclResult_t status, std::string_view action) {
  if (status == ncclRemoteError || status == ncclSystemError) {
    watchdog.fail(FailureKind::kSecondary, watchdog.with_rank_and_host(describe_nccl(status, action)));
  }
  if (status != ncclSuccess) throw Error("{}", describe_nccl(status, action));
}

NcclMonitor::NcclMonitor(Watchdog& watchdog, int cuda_ordinal)
    : watchdog_(watchdog),
      counter_(watchdog.counter(kCollectives)),
      compute_(default_cuda_stream(cuda_ordinal)),
      thread_([this](const std::stop_token& stop) {
        try {
          poll(stop);
        } catch (const std::exception& failure) {
          watchdog_.fail(FailureKind::kPrimary, watchdog_.with_rank_and_host(failure.what()));
        }
      }) {}

NcclMonitor::~NcclMonitor() {
  thread_ = {};
  // Destroying events calls CUDA too, so it must happen while the timeout still runs.
  pending_.clear();
  probe_ = {};
  compute_.reset();
  // After a failure the GPU's timeout keeps running, because the destructors that free memory can block too.
  std::uncaught_exceptions() > 0 ? watchdog_.gpu().note_progress() : watchdog_.gpu().stop_waiting();
  counter_.stop_waiting();
}

void NcclMonitor::follow(ncclComm_t comm) {
  const std::scoped_lock lock(mutex_);
  comms_.push_back(comm);
}

void NcclMonitor::issuing(const Operation& operation) {
  const std::scoped_lock lock(mutex_);
  pending_.push_back({&operation, counter_.join(), std::nullopt});
  await_oldest();
}

void NcclMonitor::issued(Event done) {
  const std::scoped_lock lock(mutex_);
  pending_.back().done = std::move(done);
}

void NcclMonitor::stop() {
  thread_ = {};
  if (!pending_.empty()) counter_.start_waiting(*pending_.back().operation, pending_.back().number);
}

void NcclMonitor::poll(const std::stop_token& stop) {
  watchdog_.gpu().start_waiting(kGpuWork, 0);
  std::mutex sleeping;
  std::condition_variable_any stopping;
  std::unique_lock lock(sleeping);
  while (!stopping.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); })) {
    idle() ? probe_gpu() : retire_finished();
    check_for_errors();
  }
}

bool NcclMonitor::idle() {
  const std::scoped_lock lock(mutex_);
  return pending_.empty();
}

void NcclMonitor::probe_gpu() {
  if (!probe_.passed()) return;
  watchdog_.gpu().note_progress();
  probe_ = compute_->record();
}

// `done` keeps the event alive, so that it is not destroyed under the lock.
void NcclMonitor::retire_finished() {
  while (const std::optional<Event> done = oldest_event()) {
    if (!done->passed()) return;
    const std::scoped_lock lock(mutex_);
    pending_.pop_front();
    await_oldest();
  }
}

void NcclMonitor::check_for_errors() {
  std::unique_lock lock(mutex_);
  const std::vector<ncclComm_t> comms = comms_;
  lock.unlock();
  for (ncclComm_t comm : comms) {
    ncclResult_t status = ncclSuccess;
    check_nccl(watchdog_, ncclCommGetAsyncError(comm, &status), "report its state");
    check_nccl(watchdog_, status, "finish a collective");
  }
}

std::optional<Event> NcclMonitor::oldest_event() {
  const std::scoped_lock lock(mutex_);
  return pending_.empty() ? std::nullopt : pending_.front().done;
}

// The caller holds the lock.
void NcclMonitor::await_oldest() {
  pending_.empty() ? counter_.stop_waiting()
                   : counter_.start_waiting(*pending_.front().operation, pending_.front().number);
}

}  // namespace strain
