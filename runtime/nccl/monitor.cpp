#include "runtime/nccl/monitor.h"

#include <condition_variable>

#include "runtime/cuda/cuda_stream.h"
#include "runtime/error.h"

namespace strain {
namespace {

constexpr Operation kGpuWork{"the GPU's work",
                             "The GPU or its driver is stuck; see nvidia-smi and dmesg there."};

}  // namespace

std::string describe_nccl(ncclResult_t status, std::string_view action) {
  return fmt::format("NCCL could not {}: {}. {}", action, ncclGetErrorString(status),
                     ncclGetLastError(nullptr));
}

void check_nccl(Watch& watch, ncclResult_t status, std::string_view action) {
  if (status == ncclRemoteError || status == ncclSystemError) {
    watch.fail(Trouble::kConsequence, watch.located(describe_nccl(status, action)));
  }
  if (status != ncclSuccess) throw Error("{}", describe_nccl(status, action));
}

Monitor::Monitor(Watch& watch, int cuda_ordinal)
    : watch_(watch),
      lane_(watch.lane(kCollectives)),
      compute_(default_cuda_stream(cuda_ordinal)),
      thread_([this](const std::stop_token& stop) {
        try {
          poll(stop);
        } catch (const std::exception& failure) {
          watch_.fail(Trouble::kOwn, watch_.located(failure.what()));
        }
      }) {}

Monitor::~Monitor() {
  thread_ = {};
  // Destroying events calls CUDA too, so it comes before the deadline ends.
  pending_.clear();
  probe_ = {};
  compute_.reset();
  // After a failure only destructors are left to run, and those that free memory can block too.
  std::uncaught_exceptions() > 0 ? watch_.gpu().move() : watch_.gpu().rest();
  lane_.rest();
}

void Monitor::follow(ncclComm_t comm) {
  const std::scoped_lock lock(mutex_);
  comms_.push_back(comm);
}

void Monitor::issuing(const Operation& operation) {
  const std::scoped_lock lock(mutex_);
  pending_.push_back({&operation, lane_.join(), std::nullopt});
  await_oldest();
}

void Monitor::issued(Event done) {
  const std::scoped_lock lock(mutex_);
  pending_.back().done = std::move(done);
}

void Monitor::stop() {
  thread_ = {};
  if (!pending_.empty()) lane_.await(*pending_.back().operation, pending_.back().number);
}

void Monitor::poll(const std::stop_token& stop) {
  watch_.gpu().await(kGpuWork, 0);
  std::mutex sleeping;
  std::condition_variable_any stopping;
  std::unique_lock lock(sleeping);
  while (!stopping.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); })) {
    idle() ? probe_gpu() : retire_finished();
    check_for_errors();
  }
}

bool Monitor::idle() {
  const std::scoped_lock lock(mutex_);
  return pending_.empty();
}

void Monitor::probe_gpu() {
  if (!probe_.passed()) return;
  watch_.gpu().move();
  probe_ = compute_->record();
}

// `done` keeps the event alive, so that it is not destroyed under the lock.
void Monitor::retire_finished() {
  while (const std::optional<Event> done = oldest_event()) {
    if (!done->passed()) return;
    const std::scoped_lock lock(mutex_);
    pending_.pop_front();
    await_oldest();
  }
}

void Monitor::check_for_errors() {
  std::unique_lock lock(mutex_);
  const std::vector<ncclComm_t> comms = comms_;
  lock.unlock();
  for (ncclComm_t comm : comms) {
    ncclResult_t status = ncclSuccess;
    check_nccl(watch_, ncclCommGetAsyncError(comm, &status), "report its state");
    check_nccl(watch_, status, "finish a collective");
  }
}

std::optional<Event> Monitor::oldest_event() {
  const std::scoped_lock lock(mutex_);
  return pending_.empty() ? std::nullopt : pending_.front().done;
}

// The caller holds the lock.
void Monitor::await_oldest() {
  pending_.empty() ? lane_.rest() : lane_.await(*pending_.front().operation, pending_.front().number);
}

}  // namespace strain
